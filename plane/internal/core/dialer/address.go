package dialer

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// Addresses is the kind of address that a connection may go to.
type Addresses int

// The kinds of address.
const (
	Public Addresses = iota
	Any
	// Private is for a secret sent over plain HTTP. It never goes through a proxy.
	Private
)

// The errors for an address of the wrong kind.
var (
	ErrPrivate = errors.New("a private, loopback or link-local address")
	ErrPublic  = errors.New("a public address")
)

func (a Addresses) check(addr netip.Addr) error {
	switch private := IsPrivate(addr); {
	case a == Public && private:
		return fmt.Errorf("%s is %w", addr, ErrPrivate)
	case a == Private && !private:
		return fmt.Errorf("%s is %w", addr, ErrPublic)
	}
	return nil
}

var (
	// reserved are the ranges that netip counts as global, and that are not the public internet.
	reserved = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),
		netip.MustParsePrefix("100.64.0.0/10"), // carrier NAT, and tailnets
		netip.MustParsePrefix("192.0.0.0/24"),
		netip.MustParsePrefix("198.18.0.0/15"),
		netip.MustParsePrefix("240.0.0.0/4"),
		netip.MustParsePrefix("168.63.129.16/32"), // Azure's host agent
		netip.MustParsePrefix("::/96"),
		netip.MustParsePrefix("64:ff9b:1::/48"),
		netip.MustParsePrefix("2001::/32"), // Teredo
		netip.MustParsePrefix("2002::/16"), // 6to4
		netip.MustParsePrefix("fec0::/10"),
	}
	nat64 = netip.MustParsePrefix("64:ff9b::/96")
)

// IsPrivate reports whether an address is anything but the public internet's.
func IsPrivate(addr netip.Addr) bool {
	if addr = addr.Unmap().WithZone(""); nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	for _, prefix := range reserved {
		if prefix.Contains(addr) {
			return true
		}
	}
	return !addr.IsGlobalUnicast() || addr.IsPrivate()
}

// PlainlyPrivate reports whether a host, without its port, is private with no need to look it up.
func PlainlyPrivate(host string) bool {
	if addr, err := netip.ParseAddr(host); err == nil {
		return IsPrivate(addr)
	}
	return strings.HasSuffix("."+strings.TrimSuffix(strings.ToLower(host), "."), ".localhost")
}
