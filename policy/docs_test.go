package policy

import (
	"reflect"
	"testing"
)

func TestLoadDocs(t *testing.T) {
	p, err := Parse("p.yaml", []byte(`
limits: {a: {quota: 1, window: 1m, description: {en: Reads, es: Lecturas}}}
docs: {title: Shop, contact: {es: Escríbanos}, advice: [Cache., {en: Batch.}]}`))
	if err != nil {
		t.Fatal(err)
	}
	want := Docs{Title: Text{"": "Shop"}, Contact: Text{"es": "Escríbanos"}, Advice: []Text{{"": "Cache."}, {"en": "Batch."}}}
	if !reflect.DeepEqual(p.Docs, want) {
		t.Errorf("got %v, want %v", p.Docs, want)
	}
	description := p.Limits[0].Description
	got := [...]string{description.In("es"), description.In("fr"), p.Docs.Title.In("es"), p.Docs.Contact.In("en"), Text(nil).In("en")}
	if want := [...]string{"Lecturas", "Reads", "Shop", "Escríbanos", ""}; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDocsRules(t *testing.T) {
	for fields, message := range map[string]string{
		"title: {^eng: Shop}":        "unknown language",
		"advice: [{^Tip: cache it}]": "quote text",
		"^title: {}":                 "is empty",
		"contact: ^' '":              "needs a value",
		"contact: {es: ^''}":         "needs a value",
		"^title: [a]":                "single value",
		"advice: Cache.":             "",
	} {
		wantFault(t, "{limits: {a: {quota: 1, window: 1m}}, docs: {"+fields+"}}", message)
	}
}
