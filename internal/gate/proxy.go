package gate

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
)

// errProxyLogin is not worth another try, which might lock the account.
var errProxyLogin = errors.New("it wants another user name and password, given as http://user:password@host:port")

func proxyAddress(proxy *url.URL) (string, error) {
	port := map[string]string{"http": "80", "https": "443"}[proxy.Scheme]
	if port == "" || proxy.Hostname() == "" {
		// What is not a URL may have its password anywhere, so none of it is quoted.
		return "", errors.New("the proxy must be given as http://host:port or https://host:port")
	}
	return net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), port)), nil
}

// tunnel asks the proxy at the other end of conn for a connection to address, which the proxy
// resolves.
func tunnel(conn net.Conn, proxy *url.URL, address string) (net.Conn, error) {
	if proxy.Scheme == "https" {
		// The proxy is told a password, so it is verified, by the system's authorities.
		conn = tls.Client(conn, &tls.Config{ServerName: proxy.Hostname()})
	}
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if proxy.User != nil {
		password, _ := proxy.User.Password()
		login := base64.StdEncoding.EncodeToString([]byte(proxy.User.Username() + ":" + password))
		request.Header.Set("Proxy-Authorization", "Basic "+login)
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	// The client speaks first in the tunnel, so the buffer takes nothing that belongs to it.
	reply, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxHeaderBytes)), request) //nolint:bodyclose // The body is the tunnel.
	switch {
	case err != nil:
		return nil, err
	case reply.StatusCode == http.StatusProxyAuthRequired:
		return nil, errProxyLogin
	case reply.StatusCode/100 != 2:
		return nil, fmt.Errorf("it answered CONNECT with %d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
	}
	return conn, nil
}
