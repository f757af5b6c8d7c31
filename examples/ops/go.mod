module example.com/ops

go 1.26.0

tool github.com/magefile/mage

require github.com/penstock-go/penstock v0.0.0

require (
	github.com/dustin/go-humanize v1.0.1 // indirect
	github.com/gofrs/flock v0.13.2 // indirect
	github.com/hashicorp/go-version v1.9.0 // indirect
	github.com/magefile/mage v1.17.2 // indirect
	github.com/mattn/go-shellwords v1.0.17 // indirect
	github.com/moby/sys/mountinfo v0.7.3 // indirect
	github.com/tailscale/hujson v0.0.0-20260727124030-b80ff77dac4f // indirect
	golang.org/x/sync v0.23.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
	golang.org/x/term v0.48.0 // indirect
)

replace github.com/penstock-go/penstock => ../..
