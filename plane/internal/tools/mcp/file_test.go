package mcp

import (
	"fmt"
	"strings"
	"testing"
)

var files = []struct{ file, want string }{
	{`{"mcpServers":{"docs":{"url":" https://a.example/mcp ","type":"streamable-http"}}}`, "docs=https://a.example/mcp http"},
	{"\ufeff{\r\n// mine\r\n\"servers\":{\"Docs\":{\"serverUrl\":\"https://a.example\",\"type\":\"SSE\",},},}", "docs=https://a.example sse"},
	{`{"mcpServers":{"fs":{"command":"npx","args":["-y","a b",8080],"env":{"DEBUG":true},"cwd":"/"}}}`, `fs=npx -y "a b" 8080 map[DEBUG:true] [fs: "cwd" is not used.]`},
	{`{"mcpServers":{"fs":{"command":"uvx tool"}}}`, "fs=uvx tool"},
	{`{"mcpServers":{"db":{"command":"db","args":["postgres://u:hush@h/d?a=b","--api-key","hush","--token=hush","--max-tokens","5"],"env":{"KEY_FILE":"k","GH_PAT":"hush"}}}}`,
		"db=db set-by-the-proxy --api-key set-by-the-proxy --token=set-by-the-proxy --max-tokens 5 map[GH_PAT:set-by-the-proxy KEY_FILE:k]"},
	{`{"mcpServers":{"a":{"command":"a","disabled":true}}}`, "is disabled"},
	{`{"mcpServers":{"a b":{"command":"a"},"A-b":{"command":"a"}}}`, "two servers"},
	{`{"mcpServers":{"a":{"args":"x"}}}`, "args cannot be a JSON string"},
	{`{"mcpServers":{"a":hush}}`, "not JSON at line 1, column 20"},
	{`{}`, "no servers"},
	{strings.Repeat("[", maxBrackets+1), "objects and lists"},
}

func TestReadFile(t *testing.T) {
	for _, c := range files {
		servers, notes, err := readFile([]byte(c.file))
		got := ""
		for name, def := range servers {
			def, _ = withoutSecrets(def)
			if got += strings.TrimSpace(fmt.Sprintf("%s=%s %s", name, target(def), def.GetTransport())); checkServer(def) != nil {
				t.Errorf("%s: %v", c.file, checkServer(def))
			}
			got += fmt.Sprint(" ", def.GetEnv(), " ")
		}
		if got += fmt.Sprint(notes, err); !strings.Contains(got, c.want) || strings.Contains(got, "hush") {
			t.Errorf("%.200s\n got %s\nwant %s", c.file, got, c.want)
		}
	}
}

func FuzzReadFile(f *testing.F) {
	for _, c := range files {
		f.Add([]byte(c.file))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		servers, _, _ := readFile(file)
		for _, def := range servers {
			clean, _ := withoutSecrets(def)
			if _, left := withoutSecrets(clean); len(left) > 0 {
				t.Errorf("%s is still a secret", left)
			}
		}
	})
}
