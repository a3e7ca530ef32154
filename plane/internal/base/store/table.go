package store

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
)

// Key builds a table's key. Keys sort by their parts, and a key is a prefix of those built on it.
type Key []byte

// Name returns the key for a name, which must not contain NUL.
func Name(name string) Key { return Key(nil).Name(name) }

// Number returns the key for a number.
func Number(n uint64) Key { return Key(nil).Number(n) }

// Name returns k followed by a name.
func (k Key) Name(name string) Key { return append(append(slices.Clip(k), name...), 0) }

// Number returns k followed by a number.
func (k Key) Number(n uint64) Key { return binary.BigEndian.AppendUint64(slices.Clip(k), n) }

// FirstName returns the name that k starts with.
func (k Key) FirstName() string {
	name, _, _ := bytes.Cut(k, []byte{0})
	return string(name)
}

// LastNumber returns the number that k ends with.
func (k Key) LastNumber() uint64 { return binary.BigEndian.Uint64(k[len(k)-8:]) }

// Table is a bucket of records of one type. What it returns is a copy, valid after the transaction.
type Table[T any] struct {
	name   []byte
	encode func(*T) ([]byte, error)
	decode func([]byte, *T) error
}

// Proto declares a table of protobuf messages.
func Proto[T any, P interface {
	*T
	proto.Message
}](name string) Table[T] {
	return declare(Table[T]{
		name:   []byte(name),
		encode: func(v *T) ([]byte, error) { return proto.Marshal(P(v)) },
		decode: func(raw []byte, v *T) error { return proto.Unmarshal(raw, P(v)) },
	})
}

// JSON declares a table of records that are private to one package. A field with a protobuf
// message must be a Message.
func JSON[T any](name string) Table[T] { return declare(jsonTable[T](name)) }

func jsonTable[T any](name string) Table[T] {
	return Table[T]{
		name:   []byte(name),
		encode: func(v *T) ([]byte, error) { return json.Marshal(v) },
		decode: func(raw []byte, v *T) error { return json.Unmarshal(raw, v) },
	}
}

// Bucket is the table's name in the store.
func (t Table[T]) Bucket() string { return string(t.name) }

func (t Table[T]) read(key, raw []byte) (*T, error) {
	v := new(T)
	if err := t.decode(raw, v); err != nil {
		return nil, fmt.Errorf("record %q of %s is damaged: %w", key, t.name, err)
	}
	return v, nil
}

// Get returns the record at key, or nil if there is none.
func (t Table[T]) Get(tx *Tx, key Key) (*T, error) {
	if b := tx.bolt.Bucket(t.name); b != nil {
		if raw := b.Get(key); raw != nil {
			return t.read(key, raw)
		}
	}
	return nil, nil
}

// Put stores v at key.
func (t Table[T]) Put(tx *Tx, key Key, v *T) error {
	raw, err := t.encode(v)
	if err != nil {
		return fmt.Errorf("encoding a record of %s: %w", t.name, err)
	}
	b, err := tx.bolt.CreateBucketIfNotExists(t.name)
	if err != nil {
		return err
	}
	b.FillPercent = 0.9 // nearly every write is an append
	if raw == nil {
		raw = []byte{}
	}
	return b.Put(key, raw)
}

// Next returns a number that this table has never given before.
func (t Table[T]) Next(tx *Tx) (uint64, error) {
	b, err := tx.bolt.CreateBucketIfNotExists(t.name)
	if err != nil {
		return 0, err
	}
	return b.NextSequence()
}

// Delete removes the record at key, if there is one.
func (t Table[T]) Delete(tx *Tx, key Key) error {
	if b := tx.bolt.Bucket(t.name); b != nil {
		return b.Delete(key)
	}
	return nil
}

// DeleteAll removes every record whose key starts with prefix.
func (t Table[T]) DeleteAll(tx *Tx, prefix Key) error {
	return t.DeleteKeys(tx, t.Keys(tx, Range{Prefix: prefix}))
}

// DeleteKeys removes the records at keys.
func (t Table[T]) DeleteKeys(tx *Tx, keys []Key) error {
	for _, key := range keys {
		if err := t.Delete(tx, key); err != nil {
			return err
		}
	}
	return nil
}

// Range picks records by key.
type Range struct {
	Prefix Key
	// Past, if set, starts just after this key, or just before it when going backwards.
	Past      Key
	Backwards bool
	// Limit and Bytes, if set, end the range after that many records, or before the one that
	// takes their stored size past that many bytes. The first always fits.
	Limit, Bytes int
}

// Scan calls fn for each record in r until it returns false. fn must not change the table.
func (t Table[T]) Scan(tx *Tx, r Range, fn func(Key, *T) bool) (err error) {
	t.walk(tx, r, func(key, raw []byte) bool {
		var v *T
		v, err = t.read(key, raw)
		return err == nil && fn(bytes.Clone(key), v)
	})
	return err
}

// List returns the records in r.
func (t Table[T]) List(tx *Tx, r Range) (list []*T, err error) {
	err = t.Scan(tx, r, func(_ Key, v *T) bool {
		list = append(list, v)
		return true
	})
	return list, err
}

// Keys returns the keys in r, without reading their records.
func (t Table[T]) Keys(tx *Tx, r Range) (keys []Key) {
	t.walk(tx, r, func(key, _ []byte) bool {
		keys = append(keys, bytes.Clone(key))
		return true
	})
	return keys
}

func (t Table[T]) walk(tx *Tx, r Range, fn func(key, raw []byte) bool) {
	b := tx.bolt.Bucket(t.name)
	if b == nil {
		return
	}
	c := b.Cursor()
	var key, raw []byte
	step := c.Next
	switch {
	case r.Backwards:
		first, _ := c.First()
		if first == nil {
			return
		}
		// A page that this commit has emptied makes Prev return nil before the start, and Last
		// never returns if all are empty.
		step = func() (before, raw []byte) {
			for before == nil && !bytes.Equal(key, first) {
				before, raw = c.Prev()
			}
			return before, raw
		}
		bound := r.Past
		if bound == nil {
			bound = slices.Concat(r.Prefix, bytes.Repeat([]byte{0xff}, 9))
		}
		if key, _ = c.Seek(bound); key == nil {
			key, raw = c.Last()
		} else {
			key, raw = step()
		}
	case r.Past != nil:
		if key, raw = c.Seek(r.Past); bytes.Equal(key, r.Past) {
			key, raw = c.Next()
		}
	default:
		key, raw = c.Seek(r.Prefix)
	}
	for n, size := 0, 0; key != nil && bytes.HasPrefix(key, r.Prefix); key, raw = step() {
		n, size = n+1, size+len(raw)
		full := r.Limit > 0 && n > r.Limit || r.Bytes > 0 && n > 1 && size > r.Bytes
		if full || !fn(key, raw) {
			return
		}
	}
}
