package store

import (
	"encoding/json"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Format is the version of the schema that this build reads and writes.
const Format = 1 + len(migrations)

// migrations are in order: the first turns format 1 into format 2. Add new ones at the end, and
// never change one that has been released. They work on raw records, because the features' Go types
// describe only the latest format.
var migrations = [...]func(*Tx) error{
	messagesToWire,
}

// migrate brings the store to Format in one commit, so a failure or a crash leaves it as it was.
func (db *DB) migrate(from int) error {
	return db.Update(func(tx *Tx) error {
		for _, migration := range migrations[from-1:] {
			if err := migration(tx); err != nil {
				return err
			}
		}
		return db.putIdentity(tx)
	})
}

// messagesToWire converts the protobuf messages inside JSON records, which format 1 wrote with
// encoding/json, to the form that Message stores.
func messagesToWire(tx *Tx) error {
	terms := toWire(&squadv1.Terms{})
	return errors.Join(
		rewrite(tx, "host_key_cards", inField("turns", inEach(inField("origin", toWire(&squadv1.Origin{}))))),
		rewrite(tx, "outbox", inField("to", toWire(&squadv1.Destination{}))),
		rewrite(tx, "squads", inField("workers", inEach(inField("later", terms)))),
		rewrite(tx, "team_chains", inField("notes", inEach(inField("later", terms)))),
		rewrite(tx, "wakes", inField("terms", terms)),
	)
}

// An edit returns the replacement for a JSON value.
type edit func(json.RawMessage) (json.RawMessage, error)

// rewrite edits every record of a JSON bucket.
func rewrite(tx *Tx, bucket string, change edit) error {
	table := jsonTable[json.RawMessage](bucket)
	for _, key := range table.Keys(tx, Range{}) {
		record, err := table.Get(tx, key)
		if err != nil {
			return err
		}
		if *record, err = change(*record); err != nil {
			return fmt.Errorf("record %q of %s: %w", key, bucket, err)
		}
		if err := table.Put(tx, key, record); err != nil {
			return err
		}
	}
	return nil
}

// inField edits one field of an object, unless it is absent or null.
func inField(name string, change edit) edit {
	return func(raw json.RawMessage) (_ json.RawMessage, err error) {
		var object map[string]json.RawMessage
		if err := json.Unmarshal(raw, &object); err != nil || object[name] == nil || string(object[name]) == "null" {
			return raw, err
		}
		if object[name], err = change(object[name]); err != nil {
			return nil, err
		}
		return json.Marshal(object)
	}
}

// inEach edits every element of an array.
func inEach(change edit) edit {
	return func(raw json.RawMessage) (_ json.RawMessage, err error) {
		var list []json.RawMessage
		if err := json.Unmarshal(raw, &list); err != nil {
			return nil, err
		}
		for i := range list {
			if list[i], err = change(list[i]); err != nil {
				return nil, err
			}
		}
		return json.Marshal(list)
	}
}

// toWire converts a message of m's type. The JSON has the field names of the .proto files and
// numbers for enums, both of which protojson accepts.
func toWire(m proto.Message) edit {
	return func(raw json.RawMessage) (json.RawMessage, error) {
		if err := protojson.Unmarshal(raw, m); err != nil {
			return nil, err
		}
		return Wrap(m).MarshalJSON()
	}
}
