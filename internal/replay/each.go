package replay

import (
	"cmp"
	"encoding/json"
	"io"
)

// A printedLine is the format of --each.
type printedLine struct {
	Status    int               `json:"status"`
	Forwarded bool              `json:"forwarded"`
	Headers   map[string]string `json:"headers"`
	Body      string            `json:"body,omitempty"`
}

type linePrinter struct{ encoder *json.Encoder }

func newLinePrinter(w io.Writer) linePrinter {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return linePrinter{encoder}
}

func (p linePrinter) print(r *result) error {
	headers := make(map[string]string, len(r.reply.Fields))
	for _, field := range r.reply.Fields {
		if earlier, ok := headers[field.Name]; ok {
			field.Value = earlier + ", " + field.Value
		}
		headers[field.Name] = field.Value
	}
	return p.encoder.Encode(printedLine{
		Status:    cmp.Or(r.reply.Status, r.status),
		Forwarded: r.forwarded,
		Headers:   headers,
		Body:      r.reply.Body,
	})
}
