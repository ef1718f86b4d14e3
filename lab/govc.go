// A stand-in for the govc commands that `plan` prints, on the library that govc is made of:
// `find / -type h`, `find / -type m -config.uuid UUID` and `vm.migrate -host HOST VM`. Like govc, it minds case.
package main

import (
	"context"
	"fmt"
	"log"
	"net/url"
	"os"

	"github.com/vmware/govmomi"
	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/vim25/types"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx, words := context.Background(), os.Args[1:]
	address := must(url.Parse(os.Getenv("GOVC_URL") + "/sdk"))
	address.User = url.UserPassword(os.Getenv("GOVC_USERNAME"), os.Getenv("GOVC_PASSWORD"))
	os.Setenv("SSL_CERT_FILE", os.Getenv("GOVC_TLS_CA_CERTS"))
	client := must(govmomi.NewClient(ctx, address, false))
	finder := find.NewFinder(client.Client)
	datacenter := must(finder.DefaultDatacenter(ctx))
	finder.SetDatacenter(datacenter)

	switch {
	case fmt.Sprint(words) == "[find / -type h]":
		for _, host := range must(finder.HostSystemList(ctx, "*")) {
			fmt.Println(host.InventoryPath)
		}
	case len(words) == 6 && fmt.Sprint(words[:5]) == "[find / -type m -config.uuid]":
		for _, vm := range must(finder.VirtualMachineList(ctx, "*")) {
			if vm.UUID(ctx) == words[5] {
				fmt.Println(vm.InventoryPath)
			}
		}
	case len(words) == 4 && fmt.Sprint(words[:2]) == "[vm.migrate -host]":
		host, vm := must(finder.HostSystem(ctx, words[2])).Reference(), must(finder.VirtualMachine(ctx, words[3]))
		spec := types.VirtualMachineRelocateSpec{Host: &host}
		task := must(vm.Relocate(ctx, spec, types.VirtualMachineMovePriorityDefaultPriority))
		must(task.WaitForResult(ctx, nil))
	default:
		log.Fatal("the stand-in does not know ", words)
	}
}
