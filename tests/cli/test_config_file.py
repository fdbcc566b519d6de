"""Tests ``partgcl train --config``."""

import tomllib
from pathlib import Path

from support.command import read_directory_contents, run_train_command, save_graph

from partgcl.cli.main import main


def test_config_reproduces_a_run_from_any_directory_and_flags_override_it(monkeypatch):
    assert run_train_command("--out", "original", "--seed", "3", "--partitioner", "louvain", "--no-cluster-loss") == 0
    monkeypatch.chdir("original")
    assert main(["train", "--config", "config.toml", "--out", "../repeated", "--no-cache"]) == 0
    assert main(["train", "--config", "config.toml", "--out", "../reseeded", "--seed", "4"]) == 0

    original = read_directory_contents("../original")
    repeated = read_directory_contents("../repeated")
    reseeded = read_directory_contents("../reseeded")
    for filename in ("config.toml", "embeddings.npy", "predictions.csv"):
        assert repeated[filename] == original[filename]
    assert reseeded["embeddings.npy"] != original["embeddings.npy"]
    expected_config = tomllib.loads(original["config.toml"].decode()) | {"seed": 4}
    assert tomllib.loads(reseeded["config.toml"].decode()) == expected_config


def test_config_accepts_a_bom_crlf_hyphens_and_any_letter_case():
    lines = [
        f'Data = "{save_graph()}"',
        "",
        "EPOCHS = 1",
        "learning-rate = 1",
        "width = 8",
        'out = "run"',
        'method = "HSCA"',
    ]
    Path("run.toml").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert main(["train", "--config", "run.toml"]) == 0
    stored_config = tomllib.loads(Path("run/config.toml").read_text())
    assert stored_config["epochs"] == 1
    assert stored_config["learning_rate"] == 1
