package cli

import (
	"fmt"
	"net"
	"strconv"

	"github.com/cupo/cupo/internal/serve/server"
)

// checkAddress finds a mistake in the value of a flag that says where to listen.
func checkAddress(flag, address, example string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return usageErrorf("--%s: want HOST:PORT, such as %s, with a port up to 65535", flag, example)
	}
	return nil
}

// listen opens the address that a flag gave.
func listen(flag, address string) (net.Listener, error) {
	ln, err := server.Listen(address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --%s", err, flag)
	}
	return ln, nil
}
