package admin

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/cupo/cupo/internal/serve/admin/api"
)

type schema struct {
	Ref                  string `yaml:"$ref"`
	Type, Format         string
	Required             []string
	Properties           map[string]schema
	Items                *schema
	AdditionalProperties any `yaml:"additionalProperties"`
}

func description(t *testing.T) (d struct {
	Paths      map[string]map[string]struct{ Security *[]any }
	Components struct{ Schemas map[string]schema }
},
) {
	if err := yaml.Unmarshal(openAPI, &d); err != nil {
		t.Fatal(err)
	}
	return d
}

func TestOpenAPIHasTheRoutes(t *testing.T) {
	described, served := map[string]bool{}, map[string]bool{} // whether each is public
	for path, operations := range description(t).Paths {
		for method, operation := range operations {
			described[strings.ToUpper(method)+" "+path] = operation.Security != nil
		}
	}
	withRig(t, func(r *rig) {
		a := &admin{Engine: r.engine, Monitor: NewMonitor(r.Context()), Store: func() StoreStats { return r.stats }}
		for _, route := range append(a.publicRoutes(), a.privateRoutes()...) {
			line := route.method + " " + route.path
			served[line] = r.send("", line, "").Code != 401
		}
	})
	same(t, "operations", described, served)
}

func TestOpenAPIHasTheTypes(t *testing.T) {
	want := map[string]schema{}
	for _, body := range []any{api.Callers{}, api.Caller{}, api.Search{}, api.Identity{}, api.Reset{}, api.Overrides{}, api.Status{}, api.Traffic{}, api.Problem{}, api.Rows{}, api.Refusals{}, api.Requests{}, api.Matches{}} {
		schemaOf(reflect.TypeOf(body), want)
	}
	got := description(t).Components.Schemas
	same(t, "schemas", slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)))
	for name, s := range got {
		s.AdditionalProperties = nil // false, for the bodies of requests
		same(t, name, s, want[name])
	}
}

// schemaOf describes a type, and adds the structs that it meets to named.
func schemaOf(t reflect.Type, named map[string]schema) schema {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return schema{Type: "string", Format: "date-time"}
	case kind == reflect.Pointer:
		return schemaOf(t.Elem(), named)
	case kind == reflect.Slice:
		return schema{Type: "array", Items: new(schemaOf(t.Elem(), named))}
	case kind == reflect.Map:
		element := schemaOf(t.Elem(), named)
		values := map[string]any{"type": element.Type}
		if element.AdditionalProperties != nil {
			values["additionalProperties"] = element.AdditionalProperties
		}
		return schema{Type: "object", AdditionalProperties: values}
	case kind == reflect.Struct:
		s := schema{Type: "object", Properties: map[string]schema{}}
		for field := range t.Fields() {
			name, _, optional := strings.Cut(field.Tag.Get("json"), ",omit")
			if s.Properties[name] = schemaOf(field.Type, named); !optional {
				s.Required = append(s.Required, name)
			}
		}
		named[t.Name()] = s
		return schema{Ref: "#/components/schemas/" + t.Name()}
	default:
		return schema{Type: map[reflect.Kind]string{reflect.String: "string", reflect.Bool: "boolean", reflect.Int: "integer", reflect.Int64: "integer"}[kind]}
	}
}
