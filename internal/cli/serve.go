package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"moesim/internal/serve"
	"moesim/scenarios"
)

const defaultPort = 8642

func newServe() *cobra.Command {
	var port int
	cmd := &cobra.Command{
		Use:   "serve [built-in]",
		Short: "A local page for trying things out",
		Long: `Serve a page on this machine alone. Choose a model, GPU, layouts and load, drag the skew, and
see latency, idle ranks and hot experts follow; then download the scenario. Ctrl-C stops it.`,
		Example: `  moesim serve
  moesim serve tp-vs-ep --port 9000`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(scenarios.Builtins(), cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, args []string) error {
			page, err := serve.NewPage(append(args, serve.DefaultStart)[0])
			if err != nil {
				return err
			}
			listener, err := serve.Listen(port)
			if err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Open http://%s/ in a browser. Ctrl-C stops the server.\n", listener.Addr())
			return cmp.Or(serve.Serve(cmd.Context(), listener, page), cmd.Context().Err())
		},
	}
	cmd.Flags().IntVar(&port, "port", defaultPort, "the port on 127.0.0.1; 0 takes any that is free")
	return cmd
}
