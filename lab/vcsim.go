// VMware's vCenter simulator: vcsim CERT KEY ADDRESS. Prints its address, then serves until killed.
package main

import (
	"crypto/tls"
	"fmt"
	"log"
	"net/url"
	"os"

	"github.com/vmware/govmomi/simulator"
)

func main() {
	pair, err := tls.LoadX509KeyPair(os.Args[1], os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	model := simulator.VPX()
	if err := model.Create(); err != nil {
		log.Fatal(err)
	}
	model.Service.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	model.Service.Listen = &url.URL{Host: os.Args[3] + ":0", User: url.UserPassword("reader", "lab-password")}
	fmt.Println("listening on", model.Service.NewServer().URL.Host)
	select {}
}
