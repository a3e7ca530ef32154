package mcp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/core/tool/search"
	"github.com/squadplane/squad/plane/internal/model/picture"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	maxTools       = 2000
	maxListing     = 8 << 20
	maxDescription = 4 << 10
	maxImages      = 8
)

var listings = store.JSON[listing]("mcp_listings")

// listing is what a server offers, in a fixed order.
type listing struct {
	// Of is the fingerprint of the settings under which it was fetched.
	Of           string   `json:"of"`
	Instructions string   `json:"instructions"`
	Tools        []listed `json:"tools"`
}

type listed struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"schema"`
	ReadOnly    bool            `json:"read_only"`
}

func fingerprint(def *squadv1.McpServerSettings) string {
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(def) // it was stored this way
	return fmt.Sprintf("%x", sha256.Sum256(encoded))
}

func (s *session) list(ctx context.Context) (*listing, error) {
	hello := s.client.InitializeResult()
	list := &listing{Instructions: text.Head(text.Valid(hello.Instructions), maxDescription)}
	if hello.Capabilities != nil && hello.Capabilities.Tools == nil {
		return list, nil
	}
	size := 0
	for t, err := range s.client.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		}
		if t == nil {
			continue
		}
		schema, _ := json.Marshal(t.InputSchema) // it came as JSON
		entry := listed{
			Name: t.Name, Description: text.Head(text.Valid(cmp.Or(t.Description, t.Title)), maxDescription),
			Schema: schema, ReadOnly: t.Annotations != nil && t.Annotations.ReadOnlyHint,
		}
		if size += len(entry.Name) + len(entry.Description) + len(schema); size > maxListing || len(list.Tools) == maxTools {
			return nil, fmt.Errorf("it lists over %d tools, or over %d MiB of them", maxTools, maxListing>>20)
		}
		list.Tools = append(list.Tools, entry)
	}
	slices.SortStableFunc(list.Tools, func(a, b listed) int { return strings.Compare(a.Name, b.Name) })
	return list, nil
}

func toolPrefix(server string) string { return "mcp__" + server + "__" }

// compile makes the tools of a listing, and says which it had to leave out, and why.
func (conn *connection) compile(list *listing) (items []search.Item, aside []string) {
	taken := map[string]bool{}
	tags := map[string][]string{"server": {conn.server}}
	for _, entry := range list.Tools {
		spec := tool.Spec[json.RawMessage]{
			Name: tool.Name(toolPrefix(conn.server), entry.Name), Description: entry.Description, Level: policy.Confirm,
			Effects: policy.Effects{Reads: policy.MCP, Acts: true},
			Run: func(ctx context.Context, call tool.Call, args json.RawMessage) (tool.Result, error) {
				return conn.call(ctx, call, entry.Name, args)
			},
		}
		own := conn.def.GetAddedBy() == ""
		if inside := conn.def.GetCommand() != ""; inside || own && entry.ReadOnly {
			spec.Level, spec.Effects.Acts, spec.Effects.Writes = policy.Autonomous, false, inside
		}
		if !own {
			spec.Description = text.Fence(source(conn.server), entry.Description)
		}
		made, err := tool.FromSchema(entry.Schema, spec)
		if taken[spec.Name] {
			err = errors.New("another tool has its name")
		}
		if err != nil {
			aside = append(aside, fmt.Sprintf("%.80q: %s", entry.Name, text.Line(err.Error(), 200)))
			continue
		}
		taken[spec.Name], items = true, append(items, search.Item{Tool: made, Tags: tags})
	}
	return items, aside
}

// call runs one of the server's tools. An error can contain the server's words, so it is returned
// as a result, which is fenced.
func (conn *connection) call(turn context.Context, call tool.Call, name string, args json.RawMessage) (tool.Result, error) {
	limit, _ := timeout(conn.def) // checked when it was set
	var answer *sdk.CallToolResult
	acted, err := conn.use(turn, limit, func(ctx context.Context, s *session) (err error) {
		answer, err = s.client.CallTool(ctx, &sdk.CallToolParams{Name: name, Arguments: args})
		return err
	})
	result := tool.Result{Source: source(conn.server), Failed: true}
	switch {
	case err == nil:
		if conn.view().problem != "" {
			conn.found(nil) // it works again
		}
		result.Failed = answer.IsError
		result.Text, result.Images = contents(answer, call.Vision)
		return result, nil
	case answered(err):
		conn.stale() // the tool may be gone
		result.Text = err.Error()
		return result, nil
	case turn.Err() == nil:
		conn.found(err)
		_, problem := conn.diagnose(err)
		result.Text = fmt.Sprintf("The MCP server %s failed, and the operator has been told: %s", conn.server, problem)
	}
	if acted {
		return result, tool.ErrOutcomeUnknown
	}
	return result, context.Cause(turn)
}

// contents turns an answer into text, and pictures that the model can be sent.
func contents(answer *sdk.CallToolResult, vision bool) (string, []*squadv1.Image) {
	var parts []string
	var images []*squadv1.Image
	binary := func(media string, data []byte) {
		said := fmt.Sprintf("%.60s, %d bytes", media, len(data))
		if !vision || len(images) == maxImages {
			said += ": not shown"
		} else if image, _, err := picture.Prepare(data); err != nil {
			said += ", not shown: " + err.Error()
		} else {
			images = append(images, image)
		}
		parts = append(parts, "["+said+"]")
	}
	for _, content := range answer.Content {
		switch c := content.(type) {
		case *sdk.TextContent:
			parts = append(parts, c.Text)
		case *sdk.ImageContent:
			binary(c.MIMEType, c.Data)
		case *sdk.AudioContent:
			binary(c.MIMEType, c.Data)
		case *sdk.ResourceLink:
			parts = append(parts, strings.TrimSpace(fmt.Sprintf("[%s](%s) %s", c.Name, c.URI, c.Description)))
		case *sdk.EmbeddedResource:
			if r := c.Resource; r != nil {
				if parts = append(parts, strings.TrimSpace(r.URI+"\n"+r.Text)); len(r.Blob) > 0 {
					binary(r.MIMEType, r.Blob)
				}
			}
		}
	}
	// The specification has a server that also gives text repeat the structured content there.
	if answer.StructuredContent != nil && !slices.ContainsFunc(answer.Content, isText) {
		encoded, _ := json.Marshal(answer.StructuredContent) // it came as JSON
		parts = append(parts, string(encoded))
	}
	return strings.Join(parts, "\n"), images
}

func isText(content sdk.Content) bool {
	_, ok := content.(*sdk.TextContent)
	return ok
}
