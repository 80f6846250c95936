package metering

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
)

const (
	// DefaultOutput is the tokens that are reserved for the answer to a request that sets no bound.
	DefaultOutput = 4096
	// mediaBytes is the most that a picture or a recording counts for. Its tokens do not follow its size.
	mediaBytes = 2000 * bytesPerToken
)

var promptPaths = func() *node {
	root := &node{field: document}
	for f, paths := range map[field][]string{
		model:         {"model"},
		maxOutput:     {"max_tokens", "max_completion_tokens", "max_output_tokens", "generationConfig.maxOutputTokens"},
		choices:       {"n", "best_of", "generationConfig.candidateCount"},
		stream:        {"stream"},
		streamOptions: {"stream_options"},
		includeUsage:  {"stream_options.include_usage"},
		media: {
			"messages.content.image_url.url", "messages.content.input_audio.data", "messages.content.file.file_data",
			"input.content.image_url", "input.content.file_data",
			"messages.content.source.data", "messages.content.content.source.data", "contents.parts.inlineData.data",
		},
	} {
		for _, path := range paths {
			root.at(foldPath(path)).field = f
		}
	}
	return root
}()

// A Prompt is what a request to an LLM API says of its cost.
type Prompt struct {
	// Tokens has an estimate of the input, and the most output that is asked for.
	Tokens
	// NeedsUsage says that the answer will be a stream with no usage in it, unless [Request.AskForUsage] asks.
	NeedsUsage bool

	options value // the request's stream_options, if it has any
	end     int   // of its object
}

// UnreadPrompt is the Prompt of a request whose body is not seen.
func UnreadPrompt(target string) Prompt {
	return Prompt{Model: modelIn(target), Output: DefaultOutput}
}

// modelIn returns the model that a path names, as Gemini's do.
func modelIn(target string) string {
	_, name, _ := strings.Cut(unescapePath(target), "/models/")
	name, _, _ = strings.Cut(name, ":")
	return name
}

func unescapePath(target string) string {
	plain, _ := url.PathUnescape(target)
	return path.Clean(cmp.Or(plain, target))
}

// Prompt reads a request for the given path. It is at fault if it gives a setting
// twice, since the API might believe the other.
func (r *Request) Prompt(target string) (p Prompt, fault *Fault) {
	if r.Len() == 0 {
		return p, nil
	}
	p = UnreadPrompt(target)
	size, most, copies := len(r.plain), 0.0, 1.0
	var streams, asked bool
	var seen []*node
	r.scan(promptPaths, func(v *value) {
		if v.field == media && v.kind == aString && !bytes.Contains(v.text, []byte(" ")) {
			size -= max(len(v.text)-mediaBytes, 0)
		}
		if v.listed || v.field == noField || v.field == media {
			return
		}
		if slices.Contains(seen, v.node) {
			fault = faultf(http.StatusBadRequest, "The request's body gives a setting twice, such as its model or max_tokens. Send each once.")
			return
		}
		seen = append(seen, v.node)
		switch v.field {
		case document:
			p.end = v.end
		case model:
			p.Model = cmp.Or(unescape(v.text[:min(len(v.text), maxText)]), p.Model)
		case maxOutput:
			n, _ := v.count()
			most = max(most, n)
		case choices:
			n, _ := v.count()
			copies = max(copies, n)
		case stream: // servers written in Python take 1 and "true" as well
			streams = !slices.Contains([]string{"", "false", "null", "0"}, strings.ToLower(string(v.text)))
		case streamOptions:
			p.options, p.options.text = *v, nil
		case includeUsage:
			asked = bytes.HasPrefix(r.plain[v.name:], []byte(`"include_usage"`)) && v.kind == aWord && string(v.text) == "true"
		default:
		}
	})
	p.Input, p.Output = tokensIn(size), cmp.Or(most, DefaultOutput)*copies
	asked = asked && bytes.HasPrefix(r.plain[p.options.name:], []byte(`"stream_options"`))
	// OpenAI's other endpoints and Anthropic report usage unasked, and refuse the option.
	p.NeedsUsage = streams && !asked && fault == nil && p.end > p.options.end && strings.HasSuffix(strings.ToLower(unescapePath(target)), "/completions")
	return p, fault
}

// AskForUsage changes the body of a request whose Prompt NeedsUsage, so that it
// asks for that. The rest stays byte for byte, less any compression.
func (r *Request) AskForUsage(p *Prompt) {
	from, to, name, options := p.end-1, p.end-1, `,"stream_options":`, []byte(`{"include_usage":true}`)
	if v := &p.options; v.node != nil {
		from, to, name = v.name, v.end, name[1:]
		if v.kind == anObject && v.end-v.start < freeBytes {
			options = withUsage(r.plain[v.start:v.end])
		}
	}
	r.unread = net.Buffers{r.plain[:from], []byte(name), options, r.plain[to:]}
	r.plain, r.Encoding = nil, ""
}

// withUsage returns a request's stream_options, with include_usage set.
func withUsage(object []byte) []byte {
	options := map[string]json.RawMessage{}
	_ = json.Unmarshal(object, &options) // options that cannot be read are left out
	maps.DeleteFunc(options, func(name string, _ json.RawMessage) bool { return foldName(name) == foldName("include_usage") })
	options["include_usage"] = json.RawMessage("true")
	text, _ := json.Marshal(options) // its values were read as JSON
	return text
}
