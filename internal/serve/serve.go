// Package serve is the local page of moesim serve: a form beside a report that
// follows it.
//
// The page is for the person at this machine. It listens on loopback, answers
// only its own origin, and builds scenarios from presets and keys that name
// no file. Pasted text is turned into such keys, and reaches no file or program.
package serve

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strconv"
	"time"

	"moesim/input"
)

const (
	headerTimeout = 5 * time.Second
	stopTimeout   = time.Second
	maxHeader     = 64 << 10 // bytes, the query included
)

// Listen opens a port on the loopback interface. Port 0 takes any that is free.
func Listen(port int) (net.Listener, error) {
	l, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if err != nil {
		return nil, input.Problemf("", "%v", err).Try("choose another, or 0 for any that is free").At("--port", 0)
	}
	return l, nil
}

// Serve answers requests until ctx ends, which also cancels the runs in progress.
func Serve(ctx context.Context, l net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: headerTimeout,
		WriteTimeout:      2 * deadline,
		MaxHeaderBytes:    maxHeader,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	if err := server.Shutdown(stopping); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return server.Close() // browsers open connections ahead of need, which Shutdown waits for
}
