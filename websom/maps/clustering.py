"""Spherical clustering of the nodes of a graph, under the constraint that clusters are connected.

A node is the sum of its members' vectors. The objective is the sum of the lengths of the clusters'
sums, which is the members' total cosine similarity to their centroids. Unlike the Euclidean one, it
gains nothing by pooling diffuse nodes in a catch-all cluster whose centroid is near zero.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from websom.concurrency.thread_pool import parallel_map_chunks
from websom.core.arrays import (
    Array,
    BoolArray,
    FloatArray,
    IntArray,
    argmax_by_group,
    normalize_rows,
    sort_unique,
)

_EDGES_PER_CHUNK = 512
_MAX_REFINEMENT_STEPS = 6


class Graph(NamedTuple):
    """Nodes with vectors.

    Attributes:
        sums: Each node's sum of vectors.
        edges: Shape (edges, 2). Each edge is listed once, with the lower node first.
    """

    sums: FloatArray
    edges: IntArray

    def sum_clusters(self, labels: IntArray, cluster_count: int = 0) -> FloatArray:
        """Return the sum of each cluster, given each node's cluster."""
        shape = max(cluster_count, labels.max() + 1), len(labels)
        ones = np.ones(len(labels), np.float32)
        return np.asarray(
            sparse.csr_array((ones, (labels, np.arange(shape[1]))), shape) @ self.sums
        )

    def contract_clusters(self, labels: IntArray) -> Graph:
        """Return the graph whose nodes are the clusters."""
        return Graph(self.sum_clusters(labels), _contract_edges(self.edges, labels))

    def cut_edges(self, labels: IntArray) -> Graph:
        """Return the graph without the edges between clusters."""
        return Graph(self.sums, self.edges[labels[self.edges[:, 0]] == labels[self.edges[:, 1]]])

    def compute_objective(self, labels: IntArray) -> float:
        """Return the quality of a clustering. Higher is better."""
        return float(np.linalg.norm(self.sum_clusters(labels), axis=1).sum())


def cluster_hierarchically(graph: Graph, cluster_counts: list[int]) -> list[IntArray]:
    """Merge adjacent clusters, cheapest first, and cut the dendrogram.

    Args:
        graph: The nodes to cluster.
        cluster_counts: The sizes of the cuts. None is below the number of connected components.

    Returns:
        For each cut, each node's cluster, counted from 0. The cuts nest.
    """
    node_count = len(graph.sums)
    merges = _compute_merges(graph)
    cuts: list[IntArray] = []
    for cluster_count in cluster_counts:
        roots = np.arange(node_count)
        kept, merged = merges[: node_count - cluster_count].T
        roots[merged] = kept
        cuts.append(np.unique(_follow_pointers(roots), return_inverse=True)[1])
    return cuts


def refine_clusters(graph: Graph, labels: IntArray, cluster_count: int) -> IntArray | None:
    """Run spherical k-means on a connected graph, and reconnect the clusters after each step.

    Args:
        graph: The nodes.
        labels: Each node's initial cluster. The clusters need not be connected.
        cluster_count: The number of clusters.

    Returns:
        The best clustering among the steps, or None if the first step has an empty cluster.
    """
    nodes = normalize_rows(graph.sums)
    best_labels = None
    best_objective = -1.0
    for _ in range(_MAX_REFINEMENT_STEPS):
        similarities = nodes @ normalize_rows(graph.sum_clusters(labels, cluster_count)).T
        previous = labels
        labels = _reconnect_clusters(graph, similarities)
        if len(sort_unique(labels)) < cluster_count:
            break
        if (objective := graph.compute_objective(labels)) > best_objective:
            best_labels, best_objective = labels, objective
        if (labels == previous).all():
            break
    return best_labels


def _reconnect_clusters(graph: Graph, similarities: Array) -> IntArray:
    """Assign each node to its most similar cluster, and keep each cluster's heaviest component.

    The other nodes join adjacent clusters by region growing, the most similar ones first.
    """
    labels = similarities.argmax(axis=1)
    components = _find_components(graph.cut_edges(labels))
    weights = np.bincount(components, np.linalg.norm(graph.sums, axis=1))
    kept_components = components[argmax_by_group(labels, weights[components])]
    labels[~np.isin(components, kept_components)] = -1
    arcs = np.concatenate([graph.edges, graph.edges[:, ::-1]])
    while len(arcs := arcs[labels[arcs[:, 0]] < 0]):
        nodes, neighbors = arcs[labels[arcs[:, 1]] >= 0].T
        scores = similarities[nodes, labels[neighbors]]
        best = argmax_by_group(nodes, scores)
        best = best[np.argsort(-scores[best], kind="stable")[: (len(best) + 1) // 2]]
        labels[nodes[best]] = labels[neighbors[best]]
    return np.asarray(labels)


def _find_components(graph: Graph) -> IntArray:
    """Return the lowest node of each node's component. `scipy.sparse.csgraph` is slow to import."""
    roots: IntArray = np.arange(len(graph.sums))
    while ((ends := roots[graph.edges])[:, 0] != ends[:, 1]).any():
        np.minimum.at(roots, ends.max(axis=1), ends.min(axis=1))
        roots = _follow_pointers(roots)
    return roots


def _follow_pointers(parents: IntArray) -> IntArray:
    """Return each node's root in a forest, by pointer jumping."""
    while (parents[parents] != parents).any():
        parents = parents[parents]
    return parents


def _compute_merges(graph: Graph) -> IntArray:
    """Return the (kept, merged) pairs in order of dendrogram height.

    Each round merges all reciprocal nearest neighbors. A cluster is identified by its lowest node.
    """
    edges = graph.edges
    node_count = len(graph.sums)
    directions = normalize_rows(graph.sums)
    lengths = np.linalg.norm(graph.sums, axis=1)
    costs = _compute_merge_costs(directions, lengths, edges)
    heights = np.zeros(node_count)
    merges: list[IntArray] = [np.empty((0, 2), np.int64)]
    merge_heights = [np.empty(0)]
    while len(edges):
        merge_mask = _find_reciprocal_edges(edges, costs, node_count)
        merged_edges = edges[merge_mask]
        kept, merged = merged_edges.T
        # A merge is never lower than its children, so that the cuts nest.
        heights[kept] = np.maximum(costs[merge_mask], np.maximum(heights[kept], heights[merged]))
        merges.append(merged_edges)
        merge_heights.append(heights[kept])
        sums = directions[kept] * lengths[kept, None] + directions[merged] * lengths[merged, None]
        directions[kept], lengths[kept] = normalize_rows(sums), np.linalg.norm(sums, axis=1)

        # Contract the merged edges, and recompute the costs of the edges that touched them.
        cluster_ids = np.arange(node_count)
        changed_mask = np.zeros(node_count, np.bool_)
        cluster_ids[merged] = kept
        changed_mask[merged_edges] = True
        stale_mask = changed_mask[edges[:, 0]] | changed_mask[edges[:, 1]]
        new_edges = _contract_edges(edges[stale_mask], cluster_ids)
        edges = np.concatenate([edges[~stale_mask], new_edges])
        costs = np.append(costs[~stale_mask], _compute_merge_costs(directions, lengths, new_edges))
    return np.concatenate(merges)[np.argsort(np.concatenate(merge_heights), kind="stable")]


def _contract_edges(edges: IntArray, labels: IntArray) -> IntArray:
    """Return the distinct edges between clusters, given each node's cluster."""
    first, second = np.sort(labels[edges]).astype(np.int64).T
    keys = sort_unique((first * len(labels) + second)[first != second])
    return np.column_stack(np.divmod(keys, len(labels)))


def _find_reciprocal_edges(edges: IntArray, costs: Array, node_count: int) -> BoolArray:
    """Return a mask of the edges that are the cheapest edge of both of their clusters."""
    ranks = np.empty(len(edges), np.int64)
    ranks[np.argsort(costs, kind="stable")] = np.arange(len(edges))
    min_ranks = np.full(node_count, len(edges))
    np.minimum.at(min_ranks, edges.ravel(), np.repeat(ranks, 2))
    return np.asarray((min_ranks[edges[:, 0]] == ranks) & (min_ranks[edges[:, 1]] == ranks))


def _compute_merge_costs(directions: FloatArray, lengths: Array, edges: IntArray) -> Array:
    """Return |a| + |b| - |a + b| for each edge, in a form without cancellation."""

    def compute_squared_distances(chunk: slice) -> Array:
        differences = directions[edges[chunk, 0]] - directions[edges[chunk, 1]]
        return np.asarray(np.einsum("ij,ij->i", differences, differences))

    chunks = parallel_map_chunks(compute_squared_distances, len(edges), _EDGES_PER_CHUNK)
    # Deterministic jitter breaks ties among identical nodes, so that many merge in one round.
    jitter = 1e-6 * (1 + np.sin(edges[:, 0] * 12.9898 + edges[:, 1] * 78.233) ** 2)
    first, second = lengths[edges.T].astype(float).clip(1e-9)
    losses = first * second * (np.concatenate([np.empty(0), *chunks]) + jitter)
    total = first + second
    return np.asarray(losses / (total + np.sqrt((total**2 - losses).clip(0))))
