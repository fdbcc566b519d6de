"""Trains a built-in method with Lightning.

pip install lightning; python examples/lightning_method.py [GRAPH]
"""

import sys
from typing import Any

import lightning
import torch
from sklearn.metrics import normalized_mutual_info_score
from torch_geometric.data import Data

import partgcl
from partgcl.methods import Method


class LightningMethod(lightning.LightningModule):
    def __init__(self, method: Method) -> None:
        super().__init__()
        self.method = method

    def on_train_epoch_start(self) -> None:
        self.method.on_epoch_start(self.current_epoch)

    def training_step(self, batch: Data, batch_index: int) -> torch.Tensor:
        return self.method.compute_loss(batch)

    def configure_optimizers(self) -> Any:
        optimizers, schedulers = self.method.configure_optimizers()
        return optimizers, [{"scheduler": scheduler, "interval": "step"} for scheduler in schedulers]


if __name__ == "__main__":
    torch.manual_seed(0)
    data = partgcl.load(sys.argv[1] if len(sys.argv) > 1 else "demo")
    method = partgcl.HSCA().build_module(data)  # or DwGCL(), SUBLIME(), Supervised()
    trainer = lightning.Trainer(max_epochs=method.context.epochs, devices=1, logger=False, enable_checkpointing=False)
    trainer.fit(LightningMethod(method), method.build_loader())
    print(f"NMI {normalized_mutual_info_score(data.y, method.predict().labels):.3f}")
