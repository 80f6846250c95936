package metering

import (
	"bytes"
	"encoding/json"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/cupo/cupo/internal/core/caller"
)

// Field returns what a JSON or form body says at a dotted path, folded so that all
// the spellings of a username are one. It is empty if the body says nothing there.
//
// The body is read in each way that a backend might read it, and so is the query,
// which many merge with it. Any doubt about which value the API will see is a fault.
func (r *Request) Field(path, query string) (string, *Fault) {
	given, fault := r.valuesAt(path)
	if fault != nil {
		return "", fault
	}
	twice := faultf(http.StatusBadRequest, "The request has more than one value for the field %s. Send one.", path)
	inQuery := appendForm(nil, path, query)
	if len(given) > 1 || len(inQuery) > 1 {
		return "", twice
	}
	given = append(given, inQuery...)
	for i := range given {
		given[i] = foldValue(given[i])
	}
	switch given = slices.Compact(given); len(given) {
	case 0:
		return "", nil
	case 1:
		return given[0], nil
	default:
		return "", twice
	}
}

var (
	readableCharsets = []string{"", "utf-8", "utf8", "us-ascii", "iso-8859-1"}
	otherCharset     = Fault{http.StatusUnsupportedMediaType, "The request's body must be in UTF-8."}
)

func (r *Request) valuesAt(path string) (given []string, _ *Fault) {
	if len(r.plain) == 0 {
		return nil, nil
	}
	_, parameters, err := mime.ParseMediaType(r.ContentType)
	if err != nil && r.ContentType != "" {
		return nil, faultf(http.StatusBadRequest, "The request's Content-Type is malformed, or is given twice.")
	}
	// Python finds out by itself that JSON is in UTF-16 or UTF-32.
	head := r.plain[:min(len(r.plain), 4)]
	wide := bytes.IndexByte(head, 0) >= 0 && bytes.ContainsAny(bytes.Trim(r.plain[:min(len(r.plain), 8)], "\x00"), "{[ \t\r\n")
	if wide || !slices.Contains(readableCharsets, strings.ToLower(parameters["charset"])) {
		return nil, &otherCharset
	}
	t := mediaType(r.ContentType)
	// Many backends read JSON whatever its type says.
	body := bytes.TrimSpace(bytes.TrimPrefix(r.plain, byteOrderMark))
	if strings.Contains(t, "json") && len(body) > 0 || bytes.HasPrefix(body, []byte("{")) {
		if !json.Valid(body) {
			return nil, faultf(http.StatusBadRequest, "The request's body is not valid JSON.")
		}
		given = r.appendJSON(given, path)
	}
	switch {
	case t == "" || t == "application/x-www-form-urlencoded":
		given = appendForm(given, path, string(r.plain))
	case strings.HasPrefix(t, "multipart/"):
		return r.appendParts(given, path, parameters["boundary"])
	}
	return given, nil
}

func (r *Request) appendJSON(given []string, path string) []string {
	root := new(node)
	root.at(foldPath(path)).field = wanted
	r.scan(root, func(v *value) {
		switch {
		case v.field != wanted || len(given) > 1:
		case v.kind == aString:
			given = append(given, unescape(v.text))
		case v.kind == anObject: // such as a database's query, which could match any name
			given = append(given, "{}")
		case string(v.text) == "null":
			given = append(given, "")
		default:
			given = append(given, plainNumber(string(v.text)))
		}
	})
	return given
}

// plainNumber spells 7.0 and 0.7e1 as 7.
func plainNumber(text string) string {
	if n, err := strconv.ParseFloat(text, 64); err == nil && strings.ContainsAny(text, ".eE") {
		return strconv.FormatFloat(n, 'f', -1, 64)
	}
	return text
}

func appendForm(given []string, path, form string) []string {
	want, most := foldName(path), len(given)+2 // which is already too many
	for name, text := range caller.Parameters(form) {
		if namesField(name, want) && len(given) < most {
			given = append(given, text)
		}
	}
	return given
}

// namesField reports whether a form's name stands for a field, or for an item of it: user[email][0] for user.email.
func namesField(name, folded string) bool {
	if list, _, isItem := strings.CutLast(name, "["); isItem && list != "" && foldName(list) == folded {
		return true
	}
	return foldName(name) == folded
}

func (r *Request) appendParts(given []string, path, boundary string) ([]string, *Fault) {
	want, parts := foldName(path), multipart.NewReader(bytes.NewReader(r.plain), boundary)
	for {
		part, err := parts.NextPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a body that broke off
			return given, nil
		} else if err != nil {
			return nil, &malformed
		}
		dispositions := part.Header.Values("Content-Disposition")
		_, parameters, err := mime.ParseMediaType(strings.Join(dispositions, ","))
		if err != nil {
			return nil, &malformed
		}
		if !namesField(parameters["name"], want) {
			continue
		}
		_, parameters, _ = mime.ParseMediaType(part.Header.Get("Content-Type"))
		if strings.EqualFold(part.Header.Get("Content-Transfer-Encoding"), "base64") || !slices.Contains(readableCharsets, strings.ToLower(parameters["charset"])) {
			return nil, &otherCharset
		}
		text, err := io.ReadAll(part)
		if err != nil {
			return nil, &malformed
		}
		given = append(given, string(text))
	}
}

// foldValue undoes what backends ignore in a name: its case, the space around it,
// characters that do not show, and Unicode's other ways to write the same letters.
func foldValue(text string) string {
	if !utf8.ValidString(text) { // a form in ISO 8859-1
		letters := make([]rune, len(text))
		for i := range len(text) {
			letters[i] = rune(text[i])
		}
		text = string(letters)
	}
	visible := strings.Map(func(c rune) rune {
		if unicode.In(c, unicode.Cc, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			return -1
		}
		return c
	}, text)
	return strings.TrimSpace(strings.Map(foldCase, norm.NFKC.String(visible)))
}
