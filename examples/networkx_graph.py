"""From networkx to PyG and back: classifies the karate club from two labeled nodes, and stores node attributes."""

import networkx as nx
import torch
from torch_geometric.utils import from_networkx, to_networkx

import partgcl

LEADER_NODES = (0, 33)

graph = nx.karate_club_graph()
data = from_networkx(graph)  # rows follow the order of graph.nodes
data.x = torch.eye(data.num_nodes)
data.y = torch.tensor([club == "Officer" for club in data.club]).long()
data.train_mask = torch.tensor([node in LEADER_NODES for node in graph])
data.test_mask = ~data.train_mask

model = partgcl.Supervised(partitions=4, q=2).fit(data)
accuracy = model.scores_["test_acc"]
print(f"test accuracy {accuracy:.3f}")

predictions = dict(zip(graph, model.predict().tolist(), strict=True))
nx.set_node_attributes(graph, predictions, "predicted")
print("node 8:", graph.nodes[8])

# A part has local node indices. Its n_id maps them to the rows of data.
part = partgcl.ClusterData(data, 4, partitioner=model.partition_)[0]
node_names = list(graph)
subgraph = to_networkx(part, node_attrs=["club"], edge_attrs=["weight"], to_undirected=True)
subgraph = nx.relabel_nodes(subgraph, {index: node_names[row] for index, row in enumerate(part.n_id.tolist())})
print("part 0:", subgraph, sorted(subgraph))
