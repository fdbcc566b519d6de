"""A full-batch PyG training script, ported to partition batches. The three changed lines are numbered.

python examples/own_model.py [GRAPH]
"""

import sys

import torch
import torch.nn.functional as F
from torch_geometric.nn import GraphSAGE

import partgcl

torch.manual_seed(0)
data = partgcl.load(sys.argv[1] if len(sys.argv) > 1 else "demo")
model = GraphSAGE(data.num_features, 128, num_layers=2, out_channels=int(data.y.max()) + 1, dropout=0.5)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

cluster_data = partgcl.ClusterData(data, num_parts=100)  # 1
for _ in range(5):
    for batch in partgcl.ClusterLoader(cluster_data, batch_size=5, shuffle=True):  # 2, was: for batch in [data]
        if batch.train_mask.any():
            optimizer.zero_grad()
            logits = model(batch.x, batch.edge_index)
            loss = F.cross_entropy(logits[batch.train_mask], batch.y[batch.train_mask])
            loss.backward()
            optimizer.step()

logits = partgcl.infer(model, data.x, data.edge_index)  # 3, was: model.eval()(data.x, data.edge_index)
is_correct = logits.argmax(dim=1) == data.y
accuracy = float(is_correct[data.test_mask].float().mean())
print(f"test accuracy {accuracy:.3f}")
