package secret

// Seal encrypts a secret of the plane's own, which has no name and is kept by its feature.
func (v *Vault) Seal(purpose string, value []byte) []byte {
	return v.aead.Seal(nil, nil, value, []byte("sealed "+purpose))
}

// Unseal undoes Seal. It fails if the key file has been replaced since.
func (v *Vault) Unseal(purpose string, sealed []byte) ([]byte, error) {
	return v.aead.Open(nil, nil, sealed, []byte("sealed "+purpose))
}
