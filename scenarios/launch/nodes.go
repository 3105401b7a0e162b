package launch

import (
	"fmt"
	"slices"

	"moesim/sim"
)

// Ports. Behind a router the servers move off its port, and the sides apart.
const (
	routerPort, entryPort, decodePort = 8000, 8100, 8200
	// handshakePort is where a replica's nodes find each other.
	handshakePort = 5000
	// cachePort is where a server that shares its node arranges transfers of the KV cache.
	cachePort = code("$((PORT + 1000))")
)

// The variables of a replica that spans nodes.
const head, nodeRank = code(`"$HEAD"`), code(`"$NODE_RANK"`)

func portOf(role sim.Role) int {
	if role == sim.Decode {
		return decodePort
	}
	return entryPort
}

// sharesNode reports whether a side's replica leaves room on its node for another server of the deployment.
func sharesNode(c *sim.Config, side *sim.Side) bool {
	gpus := side.Layout.WithDefaults().ReplicaGPUs()
	return gpus < side.GPU.GPUsPerNode && gpus < c.GPUs()
}

// listen gives a server its address and its GPUs, where it cannot keep the engine's defaults.
func (w *writer) listen() {
	switch {
	case sharesNode(w.config, w.side):
		devices := "CUDA_VISIBLE_DEVICES"
		if w.side.GPU.AMD() {
			devices = "HIP_VISIBLE_DEVICES"
		}
		w.comment("Give each replica on a node its own GPUS, as a list of %d, and its own PORT: %d, %d and so on.",
			w.ReplicaGPUs(), portOf(w.role), portOf(w.role)+10)
		w.exportIf(true, devices, `"$GPUS"`)
		w.line("--host", "0.0.0.0", "--port", code(`"$PORT"`))
	case needsRouter(w.config):
		w.line("--host", "0.0.0.0", "--port", portOf(w.role))
	}
}

// writeVLLMNodes ends the command. Only a replica's first node has an API server, so its others get a command of their own.
func writeVLLMNodes(w *writer) {
	if w.role != sim.Aggregated { // NIXL would announce localhost
		w.comment("NODE_IP is the address of the node that runs the command.")
		w.exportIf(sharesNode(w.config, w.side), "VLLM_NIXL_SIDE_CHANNEL_PORT", cachePort)
		w.exportIf(true, "VLLM_NIXL_SIDE_CHANNEL_HOST", `"$NODE_IP"`)
	}
	switch nodes := w.side.Nodes(); {
	case nodes == 1:
	case w.DP%nodes == 0:
		w.line("--data-parallel-size-local", w.DP/nodes, "--data-parallel-address", head, "--data-parallel-rpc-port", handshakePort)
		w.follow("--data-parallel-start-rank", code(fmt.Sprintf("$((NODE_RANK * %d))", w.DP/nodes)))
	case w.engine.Before("0.14"):
		w.comment("A replica spans %d nodes. Run `ray start --head` on its first, and `ray start --address HEAD:6379`", nodes)
		w.comment("on the others, where HEAD is the first's address. Then on the first:")
		w.line("--distributed-executor-backend", "ray")
		w.lineIf(w.DP > 1, "--data-parallel-backend", "ray")
	default:
		w.line("--nnodes", nodes, "--master-addr", head)
		w.follow("--node-rank", nodeRank)
	}
	w.number("--api-server-count", w.side.Engine.FrontEnds)
	w.listen()
}

// follow gives a replica's other nodes the command so far, without an API server and with some more words.
func (w *writer) follow(words ...any) {
	nodes := w.side.Nodes()
	w.comment("A replica spans %d nodes, and HEAD is the address of its first. On that node:", nodes)
	w.followers = &shell{lines: slices.Clone(w.lines)}
	if nodes == 2 {
		w.followers.comment("On its other node, with NODE_RANK=1:")
	} else {
		w.followers.comment("On each of its other nodes, with NODE_RANK from 1 to %d:", nodes-1)
	}
	w.followers.line(append([]any{"--headless"}, words...)...)
}

func writeSGLangNodes(w *writer) {
	if nodes := w.side.Nodes(); nodes > 1 {
		w.comment("Run it on each of a replica's %d nodes, with NODE_RANK from 0 to %d and HEAD the address of node 0.", nodes, nodes-1)
		w.line("--nnodes", nodes, "--node-rank", nodeRank, "--dist-init-addr", code(fmt.Sprintf(`"$HEAD:%d"`, handshakePort)))
	}
	w.lineIf(w.role == sim.Prefill && sharesNode(w.config, w.side), "--disaggregation-bootstrap-port", cachePort)
	w.listen()
}

// writeTRTLLMNodes begins the command. Across nodes TensorRT-LLM runs under MPI, with a task for each GPU.
func writeTRTLLMNodes(w *writer) {
	if nodes := w.side.Nodes(); nodes > 1 {
		w.comment("Run it once for each replica, in a Slurm job of %d nodes that share this folder.", nodes)
		w.line("srun", "--nodes", nodes, "--ntasks", w.ReplicaGPUs(), "--mpi", "pmix", "trtllm-llmapi-launch")
	}
}

// The flags that say which part of a replica a command starts.
const (
	nodeCountFlags = "nnodes data-parallel-size-local dpl"
	nodeRankFlags  = "node-rank data-parallel-start-rank dpr data-parallel-rank dpn"
)

// readNodes finds whether a command only joins a replica that another command starts.
// One whose rank is not known stands for all of a replica's nodes, and so joins any that is like it.
func (s *server) readNodes() {
	for _, names := range []string{nodeCountFlags, nodeRankFlags} {
		s.take(names)
	}
	rank := s.find(nodeRankFlags)
	s.joins = s.on("headless") || rank != nil && rank.value != "0"
}
