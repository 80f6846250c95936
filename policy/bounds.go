package policy

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"

	"go.yaml.in/yaml/v4"
)

// The bounds of a file. All but the first hold with its aliases written out.
const (
	maxFileSize = 32 << 20
	maxNodes    = 2_000_000 // names, values, lists and mappings
	maxDepth    = 32
	maxNameSize = 256
)

// These keep the memory for reading a file within 50 times its size. The YAML
// parser builds a whole tree, at about 200 bytes for each node, before any of it
// can be checked. A node that an alias repeats takes less than half of that.
const (
	freeNodes           = 100_000 // for a file of any size
	bytesPerNode        = 5
	bytesPerAliasedNode = 2
)

// estimateNodes judges from its punctuation how many nodes' worth of memory the
// parser would take for data. It knows nothing of quotes or comments, whose
// punctuation counts too.
func estimateNodes(data []byte) int {
	var (
		nodes      int
		open       []byte // brackets
		inPair     bool   // the name and value around the next colon are counted already
		inComments bool   // the last line with any text is a comment
		lineStart  = true // the line has only spaces and dashes so far
		// A bracket that starts a line could open a name, so the parser holds back
		// all that is in it, at four times the cost, until it closes.
		heldFrom, mostHeld = -1, 0
	)
	endHold := func() {
		if heldFrom >= 0 {
			mostHeld, heldFrom = max(mostHeld, nodes-heldFrom), -1
		}
	}
	for i, c := range data {
		beforeSpace := i+1 == len(data) || data[i+1] <= ' '
		switch c {
		case '[', '{':
			if len(open) == 0 && lineStart {
				heldFrom = nodes
			}
			open = append(open, c)
			fallthrough
		case ',':
			nodes++
			if inPair = len(open) > 0 && open[len(open)-1] == '{'; inPair {
				nodes++
			}
		case ']', '}':
			if open, inPair = open[:max(len(open)-1, 0)], false; len(open) == 0 {
				endHold()
			}
		case ':':
			if !beforeSpace && i > 0 && isWordByte(data[i-1]) && isWordByte(data[i+1]) {
				break // as in sha256:6ab9 or 2001:db8::1
			}
			if !inPair {
				nodes += 2
			}
			inPair = false
		case '-':
			if beforeSpace {
				nodes++
			}
		case '*':
			// What an alias repeats is built while the tree is still held.
			if !beforeSpace && i > 0 && (data[i-1] <= ' ' || data[i-1] == ',') {
				nodes++
			}
		case '?':
			nodes += 2
		case '#':
			// The parser keeps each comment, and takes a run of comment lines as one.
			if lineStart && !inComments || !lineStart && data[i-1] <= ' ' {
				nodes += 3
			}
		}
		if lineStart && c > ' ' {
			inComments = c == '#'
		}
		// In "--- {", the bracket cannot open a name.
		lineStart = c == '\n' || c == '\r' || lineStart && (c <= ' ' || c == '-' && beforeSpace)
	}
	endHold()
	return nodes + 4*mostHeld
}

func isWordByte(c byte) bool {
	return c == ':' || c == '/' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

// fitsParser reports a fault, and returns false, if data would take the parser too much memory.
func (r *report) fitsParser(data []byte) bool {
	most := min(freeNodes+len(data)/bytesPerNode, 2*maxNodes) // twice, since this is an estimate
	if nodes := estimateNodes(data); nodes > most {
		r.add(root, position{1, 1}, fmt.Sprintf("the file is too crowded to read: it counts as %d names and values, and one of its size may have %d", nodes, most))
		return false
	}
	return true
}

// An extent is the size of a document with its aliases written out.
type extent struct{ nodes, bytes, mostNodes int }

func newExtent(fileSize int) *extent {
	return &extent{mostNodes: min(freeNodes+fileSize/bytesPerAliasedNode, maxNodes)}
}

// admits adds n to the extent, and reports the first bound that it passes.
// The bound on depth also ends an alias that holds itself.
func (e *extent) admits(n *yaml.Node, depth int, r *report) bool {
	target := resolve(n)
	e.nodes, e.bytes = e.nodes+1, e.bytes+len(target.Value)
	switch {
	case depth > maxDepth:
		r.add(root, positionOf(n), fmt.Sprintf("nested more than %d deep", maxDepth))
	case e.nodes > e.mostNodes:
		r.add(root, positionOf(n), fmt.Sprintf("with its aliases written out, the policy has over %d names and values, the most for a file of its size", e.mostNodes))
	case e.bytes > maxFileSize:
		r.add(root, positionOf(n), fmt.Sprintf("with its aliases written out, the policy has over %d MiB", maxFileSize>>20))
	default:
		return !slices.ContainsFunc(target.Content, func(child *yaml.Node) bool { return !e.admits(child, depth+1, r) })
	}
	return false
}

// largeFile is the size from which a file's garbage is worth collecting early.
const largeFile = 64 << 10

var collector sync.Mutex // guards the setting that collectOften restores

// collectOften keeps garbage to a small part of the heap until restore is
// called. Left alone, Go lets it grow as large as the parser's whole tree.
func collectOften() (restore func()) {
	const percent = 10
	collector.Lock()
	usual := debug.SetGCPercent(percent)
	if usual < percent { // the program collects more often still, or has turned collection off
		debug.SetGCPercent(usual)
	}
	return func() {
		if usual >= 0 {
			runtime.GC() // or the heap could next grow to twice what the reading held
		}
		debug.SetGCPercent(usual)
		collector.Unlock()
	}
}
