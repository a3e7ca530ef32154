package mcp

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/shlex"
	"github.com/tailscale/hujson"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/text"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	maxFile = 1 << 20
	// maxBrackets bounds how deep a file can nest, since its parser recurses.
	maxBrackets = 50_000
)

// fileServer is a server as other MCP clients write it.
type fileServer struct {
	Type, Transport, URL, ServerURL, HTTPURL, Command string
	Args                                              []scalar
	Env, Headers                                      map[string]scalar
	Disabled                                          bool
}

// scalar is a string that may have been written as a number or a boolean.
type scalar string

func (s *scalar) UnmarshalJSON(raw []byte) error {
	if strings.ContainsAny(string(raw[:1]), `"[{n`) {
		return json.Unmarshal(raw, (*string)(s))
	}
	*s = scalar(raw)
	return nil
}

// readFile reads the usual `mcpServers` JSON, with or without comments. The notes say what it left out.
func readFile(file []byte) (servers map[string]*squadv1.McpServerSettings, notes []string, _ error) {
	entries, err := fileEntries(file)
	if err != nil {
		return nil, nil, fault.Invalid.New(`%w; it should be like {"mcpServers": {"docs": {"url": "https://mcp.example.com/mcp"}}}`, err)
	}
	servers = map[string]*squadv1.McpServerSettings{}
	for _, written := range slices.Sorted(maps.Keys(entries)) {
		var entry fileServer
		var fields map[string]json.RawMessage
		if err := cmp.Or(json.Unmarshal(entries[written], &fields), json.Unmarshal(entries[written], &entry)); err != nil {
			return nil, nil, fault.Invalid.New("the server %.64q: %w", written, withoutGoNames(err))
		}
		if entry.Disabled {
			notes = append(notes, fmt.Sprintf("%.64q is disabled in the file, and was left out.", written))
			continue
		}
		name := strings.ToLower(strings.TrimSpace(written))
		if !validName.MatchString(name) || len(name) > maxName {
			name = strings.Trim(text.Tail(notWord.ReplaceAllString(name, "-"), maxName), "-")
			notes = append(notes, fmt.Sprintf("%.64q is called %s here.", written, name))
		}
		if servers[name] != nil {
			return nil, nil, fault.Invalid.New("two servers of the file would be called %s; rename one", name)
		}
		servers[name] = entry.settings()
		known := []string{"type", "transport", "url", "serverurl", "httpurl", "command", "args", "env", "headers", "disabled"}
		for _, field := range slices.Sorted(maps.Keys(fields)) {
			if !slices.Contains(known, strings.ToLower(field)) {
				notes = append(notes, fmt.Sprintf("%s: %.40q is not used.", name, field))
			}
		}
	}
	return servers, notes, nil
}

func fileEntries(file []byte) (map[string]json.RawMessage, error) {
	if len(file) > maxFile {
		return nil, errors.New("the file is over the limit of 1 MiB")
	}
	decoded, err := text.Decode(file)
	if err != nil {
		return nil, err
	}
	if strings.Count(decoded, "[")+strings.Count(decoded, "{") > maxBrackets {
		return nil, fmt.Errorf("the file has over %d objects and lists", maxBrackets)
	}
	plain, err := hujson.Standardize([]byte(decoded + "\n"))
	if err != nil {
		// The rest of the parser's message quotes the file, which can contain a token.
		place, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ":")
		return nil, fmt.Errorf("that is not JSON at %s", place)
	}
	var top struct {
		MCPServers, Servers map[string]json.RawMessage
		MCP                 struct{ Servers map[string]json.RawMessage }
	}
	if err := json.Unmarshal(plain, &top); err != nil {
		return nil, withoutGoNames(err)
	}
	for _, entries := range []map[string]json.RawMessage{top.MCPServers, top.Servers, top.MCP.Servers} {
		if len(entries) > 0 {
			return entries, nil
		}
	}
	return nil, errors.New("the file has no servers under mcpServers")
}

// withoutGoNames rewords a decoding error in the file's own terms.
func withoutGoNames(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be a JSON %s", cmp.Or(strings.ToLower(wrong.Field), "it"), wrong.Value)
	}
	return err
}

func (f fileServer) settings() *squadv1.McpServerSettings {
	def := &squadv1.McpServerSettings{Env: plainMap(f.Env), Headers: plainMap(f.Headers)}
	for _, arg := range f.Args {
		def.Args = append(def.Args, string(arg))
	}
	if address := strings.TrimSpace(cmp.Or(f.URL, f.ServerURL, f.HTTPURL)); address != "" {
		def.Url = &address
		if kind := strings.ToLower(strings.TrimSpace(cmp.Or(f.Type, f.Transport))); strings.HasSuffix(kind, streamable) {
			def.Transport = new(streamable)
		} else if kind != "" {
			def.Transport = &kind
		}
	}
	if command := strings.TrimSpace(f.Command); command != "" {
		def.Command = &command
		// Some clients take a whole command line here.
		if words, _ := shlex.Split(command); len(f.Args) == 0 && len(words) > 1 {
			def.Command, def.Args = &words[0], words[1:]
		}
	}
	return def
}

func plainMap(from map[string]scalar) map[string]string {
	to := map[string]string{}
	for name, value := range from {
		to[strings.TrimSpace(name)] = string(value)
	}
	return to
}
