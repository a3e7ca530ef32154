package store

import (
	"errors"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// copyBatch is how many bytes of a copy are in memory at once.
const copyBatch = 4 << 20

// CopyTo writes what tx sees, less some buckets, as a new store at path. It copies records and not
// pages, so nothing that was deleted comes along. The file is not synced.
func (tx *Tx) CopyTo(path string, without ...string) error {
	b, err := open(path, false)
	if err != nil {
		return err
	}
	b.NoSync, b.NoGrowSync = true, true
	err = tx.bolt.ForEach(func(name []byte, from *bolt.Bucket) error {
		if slices.Contains(without, string(name)) {
			return nil
		}
		return copyBucket(b, name, from)
	})
	return errors.Join(err, b.Close())
}

func copyBucket(b *bolt.DB, name []byte, from *bolt.Bucket) error {
	c := from.Cursor()
	for key, value := c.First(); ; {
		err := b.Update(func(tx *bolt.Tx) error {
			to, err := tx.CreateBucketIfNotExists(name)
			if err != nil {
				return err
			}
			to.FillPercent = 1
			for size := 0; key != nil && size < copyBatch; key, value = c.Next() {
				if err := to.Put(key, value); err != nil {
					return err
				}
				size += len(key) + len(value)
			}
			return to.SetSequence(from.Sequence())
		})
		if err != nil || key == nil {
			return err
		}
	}
}

// SetPlaneID gives a store that is not in use yet the id of the plane that it is about to replace.
func (db *DB) SetPlaneID(id string) error {
	db.id = id
	return db.Update(db.putIdentity)
}
