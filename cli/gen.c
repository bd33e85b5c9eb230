/* opscope-gen: weights in, a verified and tuned kernel library out. */
#include "base/log.h"
#include "cli/gen_arguments.h"
#include "cli/list_devices.h"
#include "cli/program.h"
#include "report/pipeline_json.h"
#include "report/text.h"
#include "report/totals.h"

static status_t run_pipeline(const pipeline_options_t *options, json_t **report) {
    SCOPED(pipeline_result_free) pipeline_result_t result = {0};
    const status_t status = pipeline_run(options, &result);
    TRY(report_from_result(&result, report));
    return status;
}

static status_t make_report(const gen_arguments_t *arguments, json_t **report) {
    pipeline_options_t options = arguments->job;
    SCOPED(baseline_free) baseline_t baseline = {0};
    if (arguments->baseline_file) {
        TRY(baseline_read(arguments->baseline_file, arguments->tolerances, &baseline));
        options.baseline = &baseline;
    }
    TRY(run_pipeline(&options, report));
    if (!options.shard.count) /* its tensors have only some of their kernels */
        add_totals(*report);
    return options.baseline ? baseline_check(&baseline, *report) : OK;
}

static status_t print_report(const json_t *report, bool explains, bool as_json) {
    if (as_json)
        return print_json(report);
    SCOPED(buffer_free) buffer_t text = {0};
    if (json_object_get(report, "tensors"))
        write_report_text(report, explains, &text);
    return print_text(&text);
}

/* A run that fails is reported like any other, since that is when a report is most wanted. */
static status_t run(int argc, char **argv, bool *owes_json) {
    SCOPED(gen_arguments_free) gen_arguments_t arguments = {0};
    TRY(gen_arguments_read(argc, argv, &arguments));
    if (arguments.list_devices)
        return print_devices(&arguments.job.tuning.targets, *owes_json);
    json_auto_t *report = NULL;
    status_t status = make_report(&arguments, &report);
    if (status != OK)
        add_error_to_report(&report);
    const status_t written = report_files_write(&arguments.report_files, report);
    if (written != OK && status == OK) {
        status = written;
        add_error_to_report(&report);
    } else if (written != OK) {
        log_warning("%s", failure_message());
    }
    TRY(print_report(report, arguments.explain, *owes_json));
    *owes_json = false;
    return status == OK ? OK : FAIL(status, "%s", json_text_of(report, "error"));
}

int main(int argc, char **argv) {
    serve_if_worker(argc, argv);
    bool owes_json = wants_json(argc, argv);
    const status_t status = run(argc, argv, &owes_json);
    return finish_program("opscope-gen", owes_json, status);
}
