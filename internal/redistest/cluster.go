package redistest

import (
	"strconv"
	"strings"
)

// A Cluster is three primaries with a third of the slots each.
type Cluster struct {
	// URL names only the first node.
	URL   string
	Nodes []*Server
}

// StartCluster runs a cluster. args go to every node.
func StartCluster(t T, args ...string) *Cluster {
	t.Helper()
	const primaries, slots = 3, 16384
	c := &Cluster{}
	for i := range primaries {
		node := newServer(t, "redis-server").start(noSaving+"cluster-enabled yes\n", args)
		claim := []string{"CLUSTER", "ADDSLOTS"}
		for slot := i * slots / primaries; slot < (i+1)*slots/primaries; slot++ {
			claim = append(claim, strconv.Itoa(slot))
		}
		node.Do(claim...)
		node.Do("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i+1))
		for _, other := range c.Nodes {
			node.Do("CLUSTER", "MEET", host, other.port)
		}
		c.Nodes = append(c.Nodes, node)
	}
	for _, node := range c.Nodes {
		Await(t, "the cluster to form", func() bool {
			return strings.Contains(node.Do("CLUSTER", "INFO"), "cluster_state:ok")
		})
	}
	c.URL = c.Nodes[0].URL
	return c
}
