/* toolvm flatten, which the daemon runs in a jail. */
#include "image/flatten.h"
#include "cli/cli.h"
#include "image/oci.h"

int tv_cli_flatten(int argc, char **argv)
{
    const char *folder = NULL;
    const char *base = NULL;
    const TvOption options[] = {
        {"oci", 0, "DIR", "take the layers from skopeo's copy, and print its settings",
         .text = &folder},
        {"base", 0, "FILE", "a squashfs to put beneath the layers", .text = &base},
        {0},
    };
    const TvUsage usage = {"flatten [FLAGS] OUTPUT [LAYER...]",
                           "Makes one squashfs of tar layers. toolvm runs this in a jail; use\n"
                           "`toolvm image import` instead.",
                           options, .min_operands = 1, .max_operands = TV_OPERANDS_ANY};
    int status = 0;
    g_auto(GStrv) operands = tv_cli_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;

    g_autoptr(GError) error = NULL;
    g_auto(GStrv) listed = NULL;
    g_autoptr(json_t) settings = folder ? tv_oci_read(folder, &listed, &error) : json_object();
    if (!settings || !tv_flatten(base, (const char *const *)(listed ? listed : operands + 1),
                                 operands[0], &error))
        return tv_cli_fail(error);
    tv_cli_print_json(settings);
    return 0;
}
