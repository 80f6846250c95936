// Middleware is a small API behind a policy. In this folder:
//
//	go run .
//	curl -i http://127.0.0.1:8080/    # the fourth in a minute is refused
package main

import (
	"fmt"
	"log"
	"net/http"

	"github.com/cupo/cupo"
)

func main() {
	lim, err := cupo.Load("policy.yaml")
	if err != nil {
		log.Fatal(err)
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "hello")
	})
	log.Fatal(http.ListenAndServe("127.0.0.1:8080", lim.Middleware(mux)))
}
