package runner_test

import (
	"context"
	"fmt"
	"os"

	"marex/approvals"
	"marex/risk"
	"marex/runner"
)

func scratch() string {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	return dir
}

func Example() {
	workspace := scratch()
	defer os.RemoveAll(workspace)
	r, err := runner.New(runner.Options{Workspace: workspace, Level: risk.Auto})
	if err != nil {
		panic(err)
	}
	defer r.Close()

	result := r.Call(context.Background(), runner.Call{Name: "Bash", Args: []byte(`{"command": "echo hello"}`)}, nil)
	fmt.Print(result.State, ": ", result.Content)
	result = r.Call(context.Background(), runner.Call{Name: "Read", Args: []byte(`{"file_path": "../secret"}`)}, nil)
	fmt.Println(result.State)
	// Output:
	// done: hello
	// refused
}

func Example_prompts() {
	workspace := scratch()
	defer os.RemoveAll(workspace)
	queue := approvals.NewQueue(approvals.DefaultTimeout)
	defer queue.Attach(approvals.PrompterFunc(func(_ context.Context, request approvals.Request) (approvals.Answer, error) {
		fmt.Println(request.Title(), request.Level, request.Command)
		return approvals.Answer{Choice: approvals.Refuse, Feedback: "Leave the files alone."}, nil
	}))()
	r, err := runner.New(runner.Options{Workspace: workspace, Level: risk.Ask, Queue: queue})
	if err != nil {
		panic(err)
	}
	defer r.Close()

	fmt.Println(r.Call(context.Background(), runner.Call{Name: "Bash", Args: []byte(`{"command": "touch x"}`)}, nil).State)
	// Output:
	// Allow Bash? medium touch x
	// refused
}

func ExampleRunner_Exec() {
	workspace := scratch()
	defer os.RemoveAll(workspace)
	r, err := runner.New(runner.Options{Workspace: workspace})
	if err != nil {
		panic(err)
	}
	defer r.Close()

	for _, readOnly := range []bool{true, false} {
		exit, err := r.Exec(context.Background(), runner.Command{Args: []string{"touch", "x"}, ReadOnly: readOnly})
		fmt.Println(exit.Status, err)
	}
	// Output:
	// 1 <nil>
	// 0 <nil>
}
