package policy

import (
	"maps"
	"slices"
	"strings"
)

// Docs holds what only the publisher knows, for the page that cupo docs
// writes. It changes no decision.
type Docs struct {
	Title Text
	// Contact says where to ask for a higher quota.
	Contact Text
	Advice  []Text
}

// A Text is prose for the API's consumers, by language: "en", "es", or "" for
// one wording that serves them all.
type Text map[string]string

var languages = []string{"en", "es"}

// In returns t in the language or, failing that, in one that t has.
func (t Text) In(lang string) string {
	for _, lang := range append([]string{lang, ""}, languages...) {
		if t[lang] != "" {
			return t[lang]
		}
	}
	return ""
}

func (c *checker) checkDocs(at field) {
	docs := c.policy.Docs
	c.checkText(at.child("title"), docs.Title)
	c.checkText(at.child("contact"), docs.Contact)
	for i, advice := range docs.Advice {
		c.checkText(at.child("advice").item(i), advice)
	}
}

func (c *checker) checkText(whole field, text Text) {
	c.checkFilled(whole, len(text), "write the text, or leave it out")
	for _, lang := range slices.Sorted(maps.Keys(text)) {
		at := whole
		if lang != "" {
			at = whole.child(lang)
		}
		if lang != "" && !slices.Contains(languages, lang) {
			c.failName(at, `%s, or quote text that holds ": "`, c.unknown("language", lang, slices.Values(languages)))
		} else if strings.TrimSpace(text[lang]) == "" {
			c.fail(at, "needs a value")
		}
	}
}
