package docgen

import (
	"html/template"
	"io"
	"strings"

	"github.com/yuin/goldmark/v2/extension"
	"github.com/yuin/goldmark/v2/parser"
	"github.com/yuin/goldmark/v2/renderer/html"
)

// writeHTML writes the Markdown page as one file that loads nothing else.
func writeHTML(w io.Writer, language, title, markdown string) error {
	frame, err := template.ParseFS(templates, "templates/frame.html")
	if err != nil {
		return err
	}
	source := []byte(markdown)
	document := parser.New(parser.WithExtensions(extension.NewTableParser())).Parse(source)
	var body strings.Builder
	if err := html.New(html.WithExtensions(extension.NewTableHTMLRenderer())).Render(&body, source, document); err != nil {
		return err
	}
	return frame.Execute(w, struct {
		Language, Title string
		Body            template.HTML // goldmark lets no raw HTML through
	}{language, title, template.HTML(body.String())})
}
