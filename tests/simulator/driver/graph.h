// Graphs as the caller builds them.
#pragma once

#include <span>

#include "operation.h"

namespace sim {

class Executable;
struct Graph;
using GraphPtr = std::shared_ptr<Graph>;

struct Node {
    Node(Graph& graph, OperationPtr operation);
    Node(const Node&) = delete;
    ~Node();

    CUgraphNodeType type() const { return type_of(*operation); }

    const CUgraphNode handle;
    Graph& graph;
    OperationPtr operation;
    std::vector<Node*> needs;
    std::vector<GraphPtr> bodies;  // a child node's graph, or a conditional's bodies
    std::vector<CUgraph> body_handles;
};

struct Graph {
    Graph();
    Graph(const Graph&) = delete;
    ~Graph();

    Node& add(std::span<const CUgraphNode> needs, Operation operation);
    Node& add_child(std::span<const CUgraphNode> needs, Graph& child, bool take_ownership);
    Node& add_conditional(std::span<const CUgraphNode> needs,
                          const CUDA_CONDITIONAL_NODE_PARAMS& parameters);
    void remove(Node& node);
    void connect(CUgraphNode from, CUgraphNode to);
    void disconnect(CUgraphNode from, CUgraphNode to);
    GraphPtr clone() const;

    Node& member(CUgraphNode node) const;
    std::vector<Node*> members(std::span<const CUgraphNode> nodes) const;

    // Both look into child graphs and bodies too.
    bool has_memory_nodes() const;
    bool has_conditionals() const;

    struct ConditionalHandle {
        std::optional<unsigned> default_value;
        bool used = false;
    };

    const CUgraph handle;
    Graph* parent = nullptr;
    std::vector<std::unique_ptr<Node>> nodes;  // in the order of insertion
    std::map<CUgraphConditionalHandle, ConditionalHandle> conditional_handles;
    std::weak_ptr<Executable> executable;  // the latest made from it
};

inline auto& graph_nodes = *new Registry<CUgraphNode, Node*, CUDA_ERROR_INVALID_VALUE>;
inline auto& graphs = *new Registry<CUgraph, Graph*, CUDA_ERROR_INVALID_VALUE>;

// The graphs that are the caller's to destroy, unlike those that belong to a node.
inline auto& callers_graphs = *new std::unordered_map<CUgraph, GraphPtr>;

inline CUgraph give_to_caller(GraphPtr graph) {
    CUgraph handle = graph->handle;
    callers_graphs[handle] = std::move(graph);
    return handle;
}

}  // namespace sim
