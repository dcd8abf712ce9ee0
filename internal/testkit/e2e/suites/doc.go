// Package suites runs other projects' tests of the kernel's interface, bare and in the jail, and compares the results.
// They are Go's own tests of os, syscall and net, and CPython's of files, sockets and processes.
// losses.txt lists the ones that the jail may lose. Run it with `make test-suites`.
package suites
