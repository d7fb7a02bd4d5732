#include "graph.h"

namespace sim {
namespace {

bool has_node_of(const Graph& graph, std::initializer_list<CUgraphNodeType> types) {
    for (const auto& node : graph.nodes) {
        if (contains(types, node->type())) return true;
        for (const GraphPtr& body : node->bodies) {
            if (has_node_of(*body, types)) return true;
        }
    }
    return false;
}

void attach(Node& node, GraphPtr body) {
    body->parent = &node.graph;
    node.body_handles.push_back(body->handle);
    node.bodies.push_back(std::move(body));
}

// A handle serves a node of the graph that it was made for, or of one nested in that.
Graph::ConditionalHandle& find_conditional_handle(Graph* graph, CUgraphConditionalHandle handle) {
    while (graph && !graph->conditional_handles.contains(handle)) graph = graph->parent;
    require(graph, "the conditional handle was not made for this graph");
    return graph->conditional_handles[handle];
}

}  // namespace

Node::Node(Graph& graph, OperationPtr operation)
    : handle(graph_nodes.add(this)), graph(graph), operation(std::move(operation)) {}

Node::~Node() { graph_nodes.remove(handle); }

Graph::Graph() : handle(graphs.add(this)) {}

Graph::~Graph() { graphs.remove(handle); }

bool Graph::has_memory_nodes() const {
    return has_node_of(*this, {CU_GRAPH_NODE_TYPE_MEM_ALLOC, CU_GRAPH_NODE_TYPE_MEM_FREE});
}

bool Graph::has_conditionals() const {
    return has_node_of(*this, {CU_GRAPH_NODE_TYPE_CONDITIONAL});
}

Node& Graph::member(CUgraphNode node) const {
    require(&graph_nodes[node]->graph == this, "a node belongs to another graph");
    return *graph_nodes[node];
}

std::vector<Node*> Graph::members(std::span<const CUgraphNode> handles) const {
    std::vector<Node*> found;
    for (CUgraphNode node : handles) found.push_back(&member(node));
    std::vector<Node*> sorted = found;
    std::sort(sorted.begin(), sorted.end());
    require(std::adjacent_find(sorted.begin(), sorted.end()) == sorted.end(),
            "a dependency is listed twice");
    return found;
}

Node& Graph::add(std::span<const CUgraphNode> needs, Operation operation) {
    std::vector<Node*> earlier = members(needs);
    if (auto free = std::get_if<Free>(&operation)) free->allocation->has_free_node = true;
    Node& node = *nodes.emplace_back(std::make_unique<Node>(*this, share(std::move(operation))));
    node.needs = std::move(earlier);
    return node;
}

Node& Graph::add_child(std::span<const CUgraphNode> needs, Graph& child, bool take_ownership) {
    require(&child != this, "a graph cannot be its own child");
    require(!child.has_conditionals(), "a child graph holds a conditional",
            CUDA_ERROR_NOT_SUPPORTED);
    require(!take_ownership || callers_graphs.contains(child.handle), "the child has an owner");
    GraphPtr body = take_ownership ? callers_graphs[child.handle] : child.clone();
    Node& node = add(needs, Child{});
    callers_graphs.erase(body->handle);
    attach(node, body);
    return node;
}

Node& Graph::add_conditional(std::span<const CUgraphNode> needs,
                             const CUDA_CONDITIONAL_NODE_PARAMS& parameters) {
    require_valid(parameters.ctx);
    unsigned most_bodies = parameters.type == CU_GRAPH_COND_TYPE_IF       ? 2
                           : parameters.type == CU_GRAPH_COND_TYPE_WHILE  ? 1
                           : parameters.type == CU_GRAPH_COND_TYPE_SWITCH ? UINT32_MAX
                                                                          : 0;
    require(parameters.size >= 1 && parameters.size <= most_bodies,
            "the number of bodies does not suit the type of conditional");
    ConditionalHandle& condition = find_conditional_handle(this, parameters.handle);
    require(!condition.used, "the conditional handle serves another node already");

    Node& node =
        add(needs, Conditional{parameters.type, parameters.handle, condition.default_value});
    condition.used = true;
    for (unsigned i = 0; i < parameters.size; ++i) attach(node, std::make_shared<Graph>());
    return node;
}

void Graph::remove(Node& node) {
    require(!has_memory_nodes(), "a graph with memory nodes cannot lose a node",
            CUDA_ERROR_NOT_SUPPORTED);
    for (auto& other : nodes) std::erase(other->needs, &node);
    nodes.erase(
        std::find_if(nodes.begin(), nodes.end(), [&](auto& n) { return n.get() == &node; }));
}

void Graph::connect(CUgraphNode from, CUgraphNode to) {
    require(from != to && !contains(member(to).needs, &member(from)),
            "the edge exists, or joins a node to itself");
    member(to).needs.push_back(&member(from));
}

void Graph::disconnect(CUgraphNode from, CUgraphNode to) {
    require(!has_memory_nodes(), "a graph with memory nodes cannot lose an edge",
            CUDA_ERROR_NOT_SUPPORTED);
    require(std::erase(member(to).needs, &member(from)), "there is no such edge");
}

GraphPtr Graph::clone() const {
    require(!has_memory_nodes() && !has_conditionals(),
            "a graph with memory nodes or conditionals cannot be cloned", CUDA_ERROR_NOT_SUPPORTED);
    auto copy = std::make_shared<Graph>();
    std::unordered_map<const Node*, Node*> twins;
    for (const auto& node : nodes) {
        Node& twin = *copy->nodes.emplace_back(std::make_unique<Node>(*copy, node->operation));
        for (const GraphPtr& body : node->bodies) attach(twin, body->clone());
        twins[node.get()] = &twin;
    }
    for (const auto& node : nodes) {
        for (Node* need : node->needs) twins[node.get()]->needs.push_back(twins[need]);
    }
    return copy;
}

}  // namespace sim
