package files

// olderHandlers is empty: arm64 has only the *at system calls.
var olderHandlers handlerTable
