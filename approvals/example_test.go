package approvals_test

import (
	"context"
	"fmt"
	"time"

	"marex/approvals"
)

func ExampleQueue_Ask() {
	grants := approvals.NewGrants(&approvals.MemoryStore{}, approvals.Places{Home: "/home/ada"}, approvals.Bounds{})
	queue := approvals.NewQueue(time.Minute)
	request := approvals.Request{
		Kind:   approvals.KindOutside,
		Target: "/srv/data/prices.csv",
		Grant:  grants.OfferFolder(approvals.Folder{Path: "/srv/data"}),
	}
	fmt.Println(queue.Ask(context.Background(), request, grants).Ending)

	detach := queue.Attach(approvals.PrompterFunc(func(_ context.Context, request approvals.Request) (approvals.Answer, error) {
		fmt.Println(request.Title(), "[a] remembers", request.Grant)
		return approvals.Answer{Choice: approvals.Always}, nil
	}))
	defer detach()
	fmt.Println(queue.Ask(context.Background(), request, grants).Ending)
	fmt.Println(queue.Ask(context.Background(), request, grants).Ending)
	// Output:
	// no-interface
	// Read outside the workspace? [a] remembers /srv/data/* for reading, in externalDirAllow
	// always
	// grant
}
