package store

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// example is a record before and after a migration.
type example struct{ bucket, before, after string }

// wire is a message as format 2 stores it in JSON.
func wire(m proto.Message) string {
	raw, _ := proto.Marshal(m)
	return `"` + base64.StdEncoding.EncodeToString(raw) + `"`
}

const termsJSON = `{"tools":["read"],"approved_hosts":["a.example"],"conversation":18446744073709551615,"deliver":[{"channel":"telegram","operator":true}],"draft_only":true,"hops":2}`

var terms = &squadv1.Terms{
	Tools: []string{"read"}, ApprovedHosts: []string{"a.example"}, Conversation: 1<<64 - 1,
	Deliver: []*squadv1.Destination{{Channel: "telegram", Operator: true}}, DraftOnly: true, Hops: 2,
}

// examples test the migration from each format.
var examples = map[int][]example{
	1: {
		{"wakes", `{"note":"é","terms":` + termsJSON + `}`, `{"note":"é","terms":` + wire(terms) + `}`},
		{"wakes", `{"turn":"2030-01-01T00:00:00Z"}`, `{"turn":"2030-01-01T00:00:00Z"}`},
		{
			"outbox", `{"id":18446744073709551615,"to":{"channel":"email","draft":true}}`,
			`{"id":18446744073709551615,"to":` + wire(&squadv1.Destination{Channel: "email", Draft: true}) + `}`,
		},
		{"squads", `{"workers":null}`, `{"workers":null}`},
		{
			"squads", `{"workers":[{"later":` + termsJSON + `},{"later":{}},{"state":2}]}`,
			`{"workers":[{"later":` + wire(terms) + `},{"later":""},{"state":2}]}`,
		},
		{"team_chains", `{"notes":[{"later":null},{"later":` + termsJSON + `}]}`, `{"notes":[{"later":null},{"later":` + wire(terms) + `}]}`},
		{
			"host_key_cards", `{"turns":[{"conversation":3,"origin":{"channel":"socket","trust":1,"terms":` + termsJSON + `}}]}`,
			`{"turns":[{"conversation":3,"origin":` + wire(&squadv1.Origin{Channel: "socket", Trust: 1, Terms: terms}) + `}]}`,
		},
	},
}

// storeOfFormat returns the folder of a store that has the examples as they were before.
func storeOfFormat(t *testing.T, format int, examples ...example) string {
	db := opened(t)
	must(t, db.Update(func(tx *Tx) (err error) {
		for i, e := range examples {
			table := Table[string]{name: []byte(e.bucket), encode: func(v *string) ([]byte, error) { return []byte(*v), nil }}
			err = errors.Join(err, table.Put(tx, Key(fmt.Sprint(i)), &e.before))
		}
		return errors.Join(err, meta.Put(tx, identityKey, &identity{Format: format, Plane: "original"}))
	}))
	dir := db.dir()
	must(t, db.Close())
	return dir
}

// stored opens the store in dir, and returns a bucket's raw records by key.
func stored(t *testing.T, dir, bucket string) map[string]string {
	db, err := Open(dir)
	must(t, err)
	defer db.Close()
	all := map[string]string{}
	must(t, db.View(func(tx *Tx) error {
		Table[string]{name: []byte(bucket)}.walk(tx, Range{}, func(key, raw []byte) bool {
			all[string(key)] = string(raw)
			return true
		})
		return nil
	}))
	return all
}

func TestEveryMigrationConvertsItsExamples(t *testing.T) {
	for i, migration := range migrations {
		from := i + 1
		if len(examples[from]) == 0 {
			t.Fatalf("the migration from format %d has no examples", from)
		}
		// Marked as the latest format, so that Open runs no other migration.
		dir := storeOfFormat(t, Format, examples[from]...)
		db, err := Open(dir)
		must(t, err)
		must(t, errors.Join(db.Update(migration), db.Close()))
		for key, e := range examples[from] {
			if got := stored(t, dir, e.bucket)[fmt.Sprint(key)]; got != e.after {
				t.Errorf("from format %d, %s\nbecame %s\nwant   %s", from, e.before, got, e.after)
			}
		}
	}
}

func TestOpenMigratesOnceAndKeepsThePlanesID(t *testing.T) {
	dir := storeOfFormat(t, 1, examples[1]...)
	first := stored(t, dir, "wakes")
	if again := stored(t, dir, "wakes"); first["0"] == examples[1][0].before || !maps.Equal(first, again) {
		t.Errorf("the first open gave %q, and the second %q", first, again)
	}
	var id identity
	if must(t, json.Unmarshal([]byte(stored(t, dir, "meta")["identity"]), &id)); id != (identity{Format, "original"}) {
		t.Errorf("it is now %+v", id)
	}
}

func TestAFailedMigrationLeavesEveryByteAsItWas(t *testing.T) {
	dir := storeOfFormat(t, 1, append(examples[1], example{bucket: "wakes", before: `{"terms":{"hops":"many"}}`})...)
	before, err := os.ReadFile(filepath.Join(dir, FileName))
	must(t, err)
	for range 2 { // the second would find the store locked, if the first kept it open
		if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "left as it is") || !strings.Contains(err.Error(), "of wakes") {
			t.Errorf("Open gave %v", err)
		}
	}
	if after, _ := os.ReadFile(filepath.Join(dir, FileName)); !bytes.Equal(before, after) {
		t.Error("the file changed")
	}
}
