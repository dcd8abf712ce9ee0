package jail_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"marex/jail"
)

func Example() {
	workspace, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(workspace)

	j, err := jail.Open(jail.Config{Workspace: workspace})
	if err != nil {
		log.Print(err)
		return
	}
	defer j.Close()
	result, err := j.Run(context.Background(), jail.Command{
		Args:   []string{"sh", "-c", "echo inside > file && cat file && cat .env"},
		Policy: jail.Policy{WriteWorkspace: true},
		Stdout: os.Stdout,
	})
	fmt.Println(result.Status, result.Denials[0].Rule, err)
	// Output:
	// inside
	// 1 hidden <nil>
}
