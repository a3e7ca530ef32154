package store

import (
	"encoding/json"

	"google.golang.org/protobuf/proto"
)

// Message is a protobuf message as a field of a JSON record. It is stored in protobuf's wire format,
// because encoding/json loses oneofs and unknown fields, and depends on the generated Go names.
type Message[P proto.Message] struct{ Proto P }

// Wrap makes m a field of a JSON record. A nil message is read back as nil.
func Wrap[P proto.Message](m P) Message[P] { return Message[P]{m} }

// MarshalJSON implements json.Marshaler.
func (m Message[P]) MarshalJSON() ([]byte, error) {
	wire, err := proto.Marshal(m.Proto)
	if err != nil {
		return nil, err
	}
	return json.Marshal(wire)
}

// UnmarshalJSON implements json.Unmarshaler.
func (m *Message[P]) UnmarshalJSON(raw []byte) error {
	var wire []byte
	if err := json.Unmarshal(raw, &wire); err != nil || wire == nil {
		return err
	}
	m.Proto = m.Proto.ProtoReflect().New().Interface().(P)
	return proto.Unmarshal(wire, m.Proto)
}
