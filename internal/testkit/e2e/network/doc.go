// Package network tests that real programs which ignore HTTP_PROXY reach approved hosts through the built
// binary. Each test has a network namespace and an /etc/resolv.conf of its own, so nothing is sent anywhere.
package network
