//go:build seccompgen

// Command gen compiles the tables beside it into the programs that package
// filter embeds. It needs libseccomp's headers, and runs on amd64, which has
// every system call that arm64 has.
package main

import (
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	seccomp "github.com/seccomp/libseccomp-golang"

	"marex/jail/internal/filter"
)

// A rule applies an action to the named calls when all its conditions hold.
type rule struct {
	calls  string
	action seccomp.ScmpAction
	when   []seccomp.ScmpCondition
}

func main() {
	programs := []struct {
		name      filter.Name
		otherwise seccomp.ScmpAction
		rules     []rule
	}{
		{filter.Allowed, absent, allowed},
		{filter.Supervised, seccomp.ActAllow, slices.Concat(refused, sandboxes(notify), supervised)},
		{filter.Supervised + filter.WithSignals, seccomp.ActAllow, slices.Concat(refused, sandboxes(notify), supervised, signals)},
		{filter.Supervised + filter.WithIPC, seccomp.ActAllow, slices.Concat(refused, sandboxes(notify), supervised, ipc)},
		{filter.Supervised + filter.WithSignals + filter.WithIPC, seccomp.ActAllow, slices.Concat(refused, sandboxes(notify), supervised, signals, ipc)},
		{filter.Unsupervised, seccomp.ActAllow, slices.Concat(refused, sandboxes(forbidden), unsupervised())},
	}
	for _, p := range programs {
		for goarch, arch := range map[string]seccomp.ScmpArch{"amd64": seccomp.ArchAMD64, "arm64": seccomp.ArchARM64} {
			path := fmt.Sprintf("%s_%s.bpf", p.name, goarch)
			if err := compile(path, arch, p.otherwise, p.rules); err != nil {
				log.Fatalf("%s: %v", path, err)
			}
		}
	}
}

func compile(path string, arch seccomp.ScmpArch, otherwise seccomp.ScmpAction, rules []rule) error {
	program, err := seccomp.NewFilter(otherwise)
	if err != nil {
		return err
	}
	defer program.Release()
	if arch != seccomp.ArchAMD64 {
		if err := program.AddArch(arch); err != nil {
			return err
		}
		if err := program.RemoveArch(seccomp.ArchAMD64); err != nil {
			return err
		}
	}
	// 32-bit calls have other numbers, so none of the rules would see them.
	if err := program.SetBadArchAction(seccomp.ActKillProcess); err != nil {
		return err
	}
	const binaryTree = 2
	if err := program.SetOptimize(binaryTree); err != nil {
		return err
	}
	for _, r := range rules {
		for _, name := range strings.Fields(r.calls) {
			if err := add(program, arch, name, r); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	out, err := os.Create(path)
	if err != nil {
		return err
	}
	if err := program.ExportBPF(out); err != nil {
		return err
	}
	return out.Close()
}

func add(program *seccomp.ScmpFilter, arch seccomp.ScmpArch, name string, r rule) error {
	call, err := seccomp.GetSyscallFromName(name)
	if err != nil {
		return err
	}
	if number, err := seccomp.GetSyscallFromNameByArch(name, arch); err != nil || number < 0 {
		return err // arm64 has only the *at forms of many calls
	}
	return program.AddRuleConditional(call, r.action, r.when)
}

// bits holds when the argument, under the mask, has the value.
func bits(arg uint, mask, value uint64) seccomp.ScmpCondition {
	return seccomp.ScmpCondition{Argument: arg, Op: seccomp.CompareMaskedEqual, Operand1: mask, Operand2: value}
}

// is compares an int argument. The kernel ignores the upper half of its
// register, so the comparison must too.
func is(arg uint, value uint64) seccomp.ScmpCondition { return bits(arg, 0xffffffff, value) }

func isNot(arg uint, value uint64) seccomp.ScmpCondition {
	return seccomp.ScmpCondition{Argument: arg, Op: seccomp.CompareNotEqual, Operand1: value}
}

func on(calls string, action seccomp.ScmpAction, when ...seccomp.ScmpCondition) rule {
	return rule{calls, action, when}
}
