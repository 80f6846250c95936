package redistest

import (
	"strconv"
	"strings"
)

const primaries, slots = 3, 16384

// A Cluster is three primaries with a third of the slots each.
type Cluster struct {
	// URL names only the first node.
	URL   string
	Nodes []*Server
}

// StartCluster runs a cluster. args go to every node.
func StartCluster(t T, args ...string) *Cluster {
	t.Helper()
	return startCluster(t, "redis-server", args)
}

// StartValkeyCluster is StartCluster for Valkey.
func StartValkeyCluster(t T, args ...string) *Cluster {
	t.Helper()
	return startCluster(t, "valkey-server", args)
}

func startCluster(t T, program string, args []string) *Cluster {
	t.Helper()
	c := &Cluster{}
	for i := range primaries {
		node := newServer(t, program).start(noSaving+"cluster-enabled yes\n", args)
		node.claimShare(i)
		node.Do("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i+1))
		for _, other := range c.Nodes {
			node.Do("CLUSTER", "MEET", host, other.port)
		}
		c.Nodes = append(c.Nodes, node)
	}
	awaitAgreement(c.Nodes)
	c.URL = c.Nodes[0].URL
	return c
}

// ReplaceFirst kills the first node for good, and gives its slots to the one returned.
func (c *Cluster) ReplaceFirst() (heir *Server) {
	first, survivors := c.Nodes[0], c.Nodes[1:]
	first.t.Helper()
	id := first.Do("CLUSTER", "MYID")
	first.Kill()
	for _, node := range survivors {
		node.Do("CLUSTER", "FORGET", id)
	}
	survivors[0].claimShare(0)
	awaitAgreement(survivors)
	return survivors[0]
}

// ClaimAllSlots makes a server that was started with cluster-enabled a whole cluster.
func (s *Server) ClaimAllSlots() {
	s.t.Helper()
	for i := range primaries {
		s.claimShare(i)
	}
	awaitAgreement([]*Server{s})
}

func (s *Server) claimShare(i int) {
	s.t.Helper()
	claim := []string{"CLUSTER", "ADDSLOTS"}
	for slot := i * slots / primaries; slot < (i+1)*slots/primaries; slot++ {
		claim = append(claim, strconv.Itoa(slot))
	}
	s.Do(claim...)
}

func awaitAgreement(nodes []*Server) {
	for _, node := range nodes {
		node.t.Helper()
		Await(node.t, "every slot to have an owner", func() bool {
			info := node.Do("CLUSTER", "INFO")
			return strings.Contains(info, "cluster_state:ok") && strings.Contains(info, "cluster_slots_ok:"+strconv.Itoa(slots))
		})
	}
}
