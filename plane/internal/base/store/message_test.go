package store

import (
	"encoding/json"
	"testing"

	"google.golang.org/protobuf/proto"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func TestAMessageInARecordComesBackAsItWas(t *testing.T) {
	oneof := &squadv1.Entry{Body: &squadv1.Entry_Drop{Drop: &squadv1.Drop{Seq: 7}}}
	unknown := &squadv1.Entry{}
	unknown.ProtoReflect().SetUnknown([]byte("\xf8\x07\x01"))
	for _, want := range []*squadv1.Entry{nil, {}, oneof, unknown} {
		raw, err := json.Marshal(Wrap(want))
		must(t, err)
		var got Message[*squadv1.Entry]
		if must(t, json.Unmarshal(raw, &got)); !proto.Equal(got.Proto, want) {
			t.Errorf("%v was stored as %s, and read as %v", want, raw, got.Proto)
		}
	}
}
