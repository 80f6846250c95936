// Package dialect knows how APIs speak of their limits: what a request shows of
// the quota that it will spend, and what a reply means. It goes by shape and
// never by vendor, and remembers nothing between requests.
package dialect

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"
)

const (
	// maxRequestBody is the largest request body that is looked into.
	maxRequestBody = 4 << 20
	bytesPerToken  = 4
	maxModelName   = 100
)

// A Request is what a request shows of the quota that it will spend.
type Request struct {
	// Model is the language model that it asks for, if any.
	Model string
	// Input and Output estimate its tokens, if it names a model.
	Input, Output int64
	// Cacheable says that it asks for its prompt to be cached, which may then cost next to nothing.
	Cacheable bool
	Operation Operation
}

// An Operation is what a GraphQL request does.
type Operation uint8

// The operations. A document that may hold a mutation counts as one.
const (
	NotGraphQL Operation = iota
	Query
	Mutation
)

var (
	modelInPath     = regexp.MustCompile(`/(?:models|deployments)/([^/:]+)[/:]`)
	graphQLDocument = regexp.MustCompile(`^(?:[\s,]|#.*)*(?:\{|(?:query|mutation|subscription|fragment)\b[^{]*\{)`)
	mutationWord    = regexp.MustCompile(`\bmutation\b`)
)

// ReadRequest looks at r, and at a copy of its body if that is JSON and can be had again.
func ReadRequest(r *http.Request) (found Request) {
	if r.Method != http.MethodPost {
		if strings.HasSuffix(r.URL.Path, "/graphql") {
			found.Operation = Query
		}
		return found
	}
	text := jsonBody(r)
	if text == nil {
		return found
	}
	var body struct {
		Model, Query        string
		MaxTokens           int64 `json:"max_tokens"`
		MaxCompletionTokens int64 `json:"max_completion_tokens"`
		MaxOutputTokens     int64 `json:"max_output_tokens"`
		GenerationConfig    struct{ MaxOutputTokens int64 }
	}
	_ = json.Unmarshal(text, &body) // a field of another type is left out, and the rest are still read

	if match := modelInPath.FindStringSubmatch(r.URL.Path); match != nil {
		body.Model = match[1]
	}
	if found.Model = strings.Clone(body.Model[:min(len(body.Model), maxModelName)]); found.Model != "" {
		found.Input, found.Cacheable = int64(len(text)/bytesPerToken), bytes.Contains(text, []byte(`"cache_control"`))
		found.Output = min(max(cmp.Or(body.MaxCompletionTokens, body.MaxTokens, body.MaxOutputTokens, body.GenerationConfig.MaxOutputTokens), 0), 1<<32)
	}
	switch isDocument := graphQLDocument.MatchString(body.Query); {
	case isDocument && !mutationWord.MatchString(body.Query):
		found.Operation = Query
	case isDocument, strings.Contains(r.URL.Path, "/graphql"):
		found.Operation = Mutation
	}
	return found
}

func jsonBody(r *http.Request) []byte {
	if r.GetBody == nil || r.ContentLength > maxRequestBody || !strings.Contains(r.Header.Get("Content-Type"), "json") {
		return nil
	}
	body, err := r.GetBody()
	if err != nil {
		return nil
	}
	defer body.Close()
	text, _ := io.ReadAll(io.LimitReader(body, maxRequestBody)) // what is cut short does not parse
	return text
}

// Tokens estimates what the request spends of the token quota of this name. It is 0 if nothing tells.
func (r *Request) Tokens(quota string) int64 {
	switch {
	case strings.Contains(quota, "input"):
		return r.Input
	case strings.Contains(quota, "output"):
		return r.Output
	default:
		return r.Input + r.Output
	}
}
