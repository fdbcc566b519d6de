"""Trains on partition batches with Lightning, for which the loader is an ordinary DataLoader.

pip install lightning; python examples/lightning_trainer.py [GRAPH]
"""

import sys

import lightning
import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.nn import GCN

import partgcl


class Classifier(lightning.LightningModule):
    def __init__(self, num_features: int, num_classes: int) -> None:
        super().__init__()
        self.gnn = GCN(num_features, 128, num_layers=2, out_channels=num_classes, dropout=0.5)

    def training_step(self, batch: Data, batch_idx: int) -> torch.Tensor | None:
        if not batch.train_mask.any():
            return None  # the mean over zero nodes is NaN
        logits = self.gnn(batch.x, batch.edge_index)
        return F.cross_entropy(logits[batch.train_mask], batch.y[batch.train_mask])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.01)


if __name__ == "__main__":
    torch.manual_seed(0)
    data = partgcl.load(sys.argv[1] if len(sys.argv) > 1 else "demo")
    cluster_data = partgcl.ClusterData(data, num_parts=100)
    model = Classifier(data.num_features, int(data.y.max()) + 1)
    trainer = lightning.Trainer(max_epochs=5, devices=1, logger=False, enable_checkpointing=False)
    trainer.fit(model, partgcl.ClusterLoader(cluster_data, batch_size=5, shuffle=True))

    logits = partgcl.infer(model.gnn, data.x, data.edge_index)
    is_correct = logits.argmax(dim=1) == data.y
    accuracy = float(is_correct[data.test_mask].float().mean())
    print(f"test accuracy {accuracy:.3f}")
