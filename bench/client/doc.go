// Package client measures package pace beside its peers, against the example
// policies. A virtual clock needs a test, so the measurements are tests:
//
//	go test ./client                      # the goals, on a few seeds
//	go test ./client -run Table -v -seeds 50
//	go test ./client -run Sockets -v -sockets
package client
