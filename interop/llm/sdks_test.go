package llm

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"google.golang.org/genai"
)

const prompt = "When should I water?"

// seen is what an SDK made of an answer.
type seen struct {
	text                  string
	input, cached, output int64
}

// An sdk makes one call. A stream tells heard of each piece of text.
type sdk func(ctx context.Context, base, key string, heard func()) (seen, error)

func openAI(base, key string) *openai.Client {
	return new(openai.NewClient(option.WithBaseURL(base+"/v1/"), option.WithAPIKey(key)))
}

func chatParams() openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{Model: "alias", MaxCompletionTokens: openai.Int(500), Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(prompt)}}
}

func fromChat(c *openai.ChatCompletion) seen {
	if c == nil || len(c.Choices) == 0 {
		return seen{}
	}
	return seen{c.Choices[0].Message.Content, c.Usage.PromptTokens, c.Usage.PromptTokensDetails.CachedTokens, c.Usage.CompletionTokens}
}

func chat(ctx context.Context, base, key string, _ func()) (seen, error) {
	c, err := openAI(base, key).Chat.Completions.New(ctx, chatParams())
	return fromChat(c), err
}

func chatStream(asksForUsage bool) sdk {
	return func(ctx context.Context, base, key string, heard func()) (seen, error) {
		params := chatParams()
		if asksForUsage {
			params.StreamOptions.IncludeUsage = openai.Bool(true)
		}
		stream := openAI(base, key).Chat.Completions.NewStreaming(ctx, params)
		defer stream.Close()
		var all openai.ChatCompletionAccumulator
		for stream.Next() {
			if chunk := stream.Current(); !all.AddChunk(chunk) || len(chunk.Choices) == 0 && !asksForUsage {
				return seen{}, fmt.Errorf("an event that was not asked for: %s", chunk.RawJSON())
			}
			heard()
		}
		return fromChat(&all.ChatCompletion), stream.Err()
	}
}

var responseParams = responses.ResponseNewParams{Model: "alias", MaxOutputTokens: openai.Int(500), Input: responses.ResponseNewParamsInputUnion{OfString: openai.String(prompt)}}

func fromResponse(r *responses.Response) seen {
	if r == nil {
		return seen{}
	}
	return seen{r.OutputText(), r.Usage.InputTokens, r.Usage.InputTokensDetails.CachedTokens, r.Usage.OutputTokens}
}

func response(ctx context.Context, base, key string, _ func()) (seen, error) {
	r, err := openAI(base, key).Responses.New(ctx, responseParams)
	return fromResponse(r), err
}

func responseStream(ctx context.Context, base, key string, heard func()) (s seen, _ error) {
	stream := openAI(base, key).Responses.NewStreaming(ctx, responseParams)
	defer stream.Close()
	for stream.Next() {
		switch event := stream.Current().AsAny().(type) {
		case responses.ResponseTextDeltaEvent:
			heard()
		case responses.ResponseCompletedEvent:
			s = fromResponse(&event.Response)
		case responses.ResponseErrorEvent:
			return s, errors.New(event.Message)
		}
	}
	return s, stream.Err()
}

var messageParams = anthropic.MessageNewParams{Model: "alias", MaxTokens: 500, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(prompt))}}

func claude(base, key string) *anthropic.Client {
	return new(anthropic.NewClient(anthropicoption.WithBaseURL(base), anthropicoption.WithAuthToken(key)))
}

func fromMessage(m *anthropic.Message) seen {
	if m == nil || len(m.Content) == 0 {
		return seen{}
	}
	u := m.Usage
	return seen{m.Content[0].Text, u.InputTokens + u.CacheCreationInputTokens + u.CacheReadInputTokens, u.CacheReadInputTokens, u.OutputTokens}
}

func message(ctx context.Context, base, key string, _ func()) (seen, error) {
	m, err := claude(base, key).Messages.New(ctx, messageParams)
	return fromMessage(m), err
}

func messageStream(ctx context.Context, base, key string, heard func()) (seen, error) {
	stream := claude(base, key).Messages.NewStreaming(ctx, messageParams)
	defer stream.Close()
	var m anthropic.Message
	for stream.Next() {
		if err := m.Accumulate(stream.Current()); err != nil {
			return seen{}, err
		}
		if stream.Current().Delta.Text != "" {
			heard()
		}
	}
	return fromMessage(&m), stream.Err()
}

func gemini(streams bool) sdk {
	return func(ctx context.Context, base, key string, heard func()) (s seen, _ error) {
		options := genai.HTTPOptions{BaseURL: base, Headers: map[string][]string{"Authorization": {key}}}
		client, err := genai.NewClient(ctx, &genai.ClientConfig{APIKey: key, Backend: genai.BackendGeminiAPI, HTTPOptions: options})
		if err != nil {
			return s, err
		}
		add := func(r *genai.GenerateContentResponse, failure error) bool {
			if err = failure; err == nil {
				u := r.UsageMetadata
				s = seen{s.text + r.Candidates[0].Content.Parts[0].Text, int64(u.PromptTokenCount), int64(u.CachedContentTokenCount), int64(u.CandidatesTokenCount + u.ThoughtsTokenCount)}
				heard()
			}
			return err == nil
		}
		config := &genai.GenerateContentConfig{MaxOutputTokens: 500}
		if streams {
			client.Models.GenerateContentStream(ctx, "alias", genai.Text(prompt), config)(add)
		} else {
			add(client.Models.GenerateContent(ctx, "alias", genai.Text(prompt), config))
		}
		return s, err
	}
}

var (
	wholes  = map[string]sdk{"chat": chat, "response": response, "message": message, "gemini": gemini(false)}
	streams = map[string]sdk{
		"chat-stream": chatStream(true), "unasked-stream": chatStream(false),
		"response-stream": responseStream, "message-stream": messageStream, "gemini-stream": gemini(true),
	}
)

const budget = `
key: {header: Authorization}
usage_path: /usage
limits:
  open: {quota: 1000, algorithm: concurrent}
  total: {quota: 100_000, window: 1000h, algorithm: anchored, cost_from: llm.total}
  input: {quota: 100_000, window: 1000h, algorithm: anchored, cost_from: llm.input}
  output: {quota: 100_000, window: 1000h, algorithm: anchored, cost_from: llm.output}
  spend: {quota: 100_000, window: 1000h, algorithm: anchored, cost_from: llm.total, prices: {b: 99, big: {input: 5, cached: 0.5, output: 15}, "*": 1}}
`

func TestAFinishedCallIsChargedWhatItsSDKSees(t *testing.T) {
	for _, api := range []standIn{{}, {compresses: true}} {
		inEachFrontEnd(t, budget, api, func(t *testing.T, base string) {
			for _, calls := range []map[string]sdk{wholes, streams} {
				for name, call := range calls {
					want := seen{said, 100, 40, 50}
					if name == "unasked-stream" {
						want = seen{text: said}
					}
					if got, err := call(t.Context(), base, name, func() {}); err != nil || got != want {
						t.Errorf("%s: the SDK saw %+v, %v", name, got, err)
					}
					if u := used(t, base, name); u["total"] != 150 || u["input"] != 100 || u["output"] != 50 || u["spend"] != 60*5+40/2+50*15 {
						t.Errorf("%s, %+v: charged %v", name, api, u)
					}
				}
			}
			e, err := openAI(base, "e").Embeddings.New(t.Context(), openai.EmbeddingNewParams{Model: "alias", Input: openai.EmbeddingNewParamsInputUnion{OfString: openai.String(prompt)}})
			if u := used(t, base, "e"); err != nil || u["total"] != e.Usage.TotalTokens || u["output"] != 0 {
				t.Errorf("embeddings: charged %v, %v", u, err)
			}
		})
	}
}

func TestAStreamThatStopsCostsItsInputAndWhatWasDelivered(t *testing.T) {
	for _, api := range []standIn{{fails: true}, {stalls: true}, {fails: true, compresses: true}} {
		inEachFrontEnd(t, budget, api, func(t *testing.T, base string) {
			for name, call := range streams {
				ctx, hangUp := context.WithCancel(t.Context())
				_, err := call(ctx, base, name, func() {
					if api.stalls {
						hangUp()
					}
				})
				hangUp()
				if api.fails && (err == nil || !strings.Contains(err.Error(), "overloaded")) {
					t.Errorf("%s: the SDK's error is %v", name, err)
				}
				// Anthropic and Gemini tell the input at once. Otherwise it is an estimate from the request.
				u, told := used(t, base, name), name == "message-stream" || name == "gemini-stream"
				if u["output"] != int64(len(said)/4) || told && u["input"] != 100 || !told && (u["input"] < int64(len(prompt)/4) || u["input"] > 60) {
					t.Errorf("%s, %+v: charged %v", name, api, u)
				}
			}
		})
	}
}

// Left to themselves the SDKs would sleep until the budget returns, and the test would time out.
func TestASpentBudgetFailsAtOnce(t *testing.T) {
	inEachFrontEnd(t, strings.Replace(budget, "100_000", "600", 1), standIn{}, func(t *testing.T, base string) {
		for name, call := range map[string]sdk{"chat": chat, "message": message} {
			_, first := call(t.Context(), base, name, nil)
			used(t, base, name)
			if _, second := call(t.Context(), base, name, nil); first != nil || second == nil || !strings.Contains(second.Error(), "429") {
				t.Errorf("%s: %v, and then %v", name, first, second)
			}
		}
	})
}
