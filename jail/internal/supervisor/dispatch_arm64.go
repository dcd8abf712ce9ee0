package supervisor

import "golang.org/x/sys/unix"

// dispatchOlder has nothing to serve: arm64 has only the *at calls.
func (c *Call) dispatchOlder(*request) answer { return result(unix.ENOSYS) }
