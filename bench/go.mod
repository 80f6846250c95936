module github.com/cupo/cupo/bench

go 1.26.0

replace github.com/cupo/cupo => ../

require (
	github.com/go-chi/httprate v0.16.1
	github.com/puzpuzpuz/xsync/v4 v4.6.0
	github.com/cupo/cupo v0.0.0-00010101000000-000000000000
	github.com/sethvargo/go-limiter v1.1.0
	github.com/throttled/throttled/v2 v2.15.0
	golang.org/x/time v0.16.0
)

require (
	github.com/hashicorp/golang-lru v0.5.4 // indirect
	github.com/klauspost/cpuid/v2 v2.2.10 // indirect
	github.com/zeebo/xxh3 v1.0.2 // indirect
	go.yaml.in/yaml/v4 v4.0.0 // indirect
	golang.org/x/sys v0.30.0 // indirect
)
