package policy

import (
	"encoding/json"
	"maps"
)

// Schema returns the JSON Schema of the policy file, for editors. It accepts
// whatever [Load] does, but leaves the rules that relate fields to Load.
func Schema() []byte {
	schema := policyFields.form("limits").
		with("$schema", "http://json-schema.org/draft-07/schema#"). // the draft that editors know best
		with("title", "cupo policy").
		with("description", "An API's rate-limit contract. Run cupo check for the rules that relate one field to another.")
	data, err := json.MarshalIndent(schema, "", "  ")
	if err != nil {
		panic(err) // forms hold only text, numbers and other forms
	}
	return append(data, '\n')
}

// A form is a JSON Schema. Forms are shared, so methods return a copy.
type form map[string]any

func (f form) with(keyword string, value any) form {
	f = maps.Clone(f)
	f[keyword] = value
	return f
}

// orNull lets a mapping be left empty, as it is when its lines are commented out.
func (f form) orNull() form { return f.with("type", []string{"object", "null"}) }

func (f form) oneOf(names ...string) form {
	var choices []form
	for _, name := range names {
		choices = append(choices, form{"required": []string{name}})
	}
	return f.with("oneOf", choices)
}

func (table fields[T]) form(required ...string) form {
	properties := form{}
	for name, field := range table {
		properties[name] = field.form.with("description", field.description)
	}
	f := form{"type": "object", "properties": properties, "additionalProperties": false}
	if len(required) > 0 {
		f["required"] = required
	}
	return f
}

// aMap is what mapOf reads.
func aMap(member form) form { return form{"additionalProperties": member}.orNull() }

// aList is what listOf reads: a list, a lone item, or nothing.
func aList(item form) form {
	return form{"anyOf": []form{{"type": []string{"array", "null"}, "items": item}, item}}
}

func aFilledList(item form) form {
	return form{"anyOf": []form{{"type": "array", "items": item, "minItems": 1}, item}}
}

func aChoice(names []string) form { return form{"enum": names} }

func limitsForm() form {
	limit := limitFields.form("quota").
		with("if", form{"required": []string{"algorithm"}, "properties": form{"algorithm": form{"const": Concurrent.String()}}}).
		with("else", form{"required": []string{"window"}})
	return form{"type": "object", "propertyNames": aName, "additionalProperties": limit, "minProperties": 1, "maxProperties": maxLimits}
}

func headersForm() form {
	templates := form{"type": "object", "propertyNames": aToken, "additionalProperties": aText, "minProperties": 1}
	return form{"anyOf": []form{aFilledList(aChoice(presetNames)), templates}}
}
