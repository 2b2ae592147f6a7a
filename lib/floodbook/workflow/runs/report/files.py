"""Every file that is made from a run's results for its readers."""

from operator import call

from floodbook.parallel import thread_map
from floodbook.workflow.runs.folder import DOCUMENT, REPORT, SUMMARY, WORKBOOK
from floodbook.workflow.runs.report.content import content_of
from floodbook.workflow.runs.report.maps import run_layers
from floodbook.workflow.runs.report.page import render_report
from floodbook.workflow.runs.report.pdf import summary_pdf
from floodbook.workflow.runs.report.qgis import qgis_files
from floodbook.workflow.runs.report.word import word_report
from floodbook.workflow.runs.report.workbook import workbook
from floodbook.workflow.runs.run import Run


def report_files(run: Run) -> dict[str, bytes]:
    """The page, the PDF, the Word file, the workbook, and QGIS's project and styles, by their paths."""
    content, layers = content_of(run), run_layers(run)
    page = render_report(run, content, layers)
    writers = [
        lambda: {DOCUMENT: word_report(run, content)},
        lambda: {path: text.encode() for path, text in qgis_files(run, layers).items()},
        lambda: {SUMMARY: summary_pdf(run, content)},
        lambda: {WORKBOOK: workbook(run, content)},
    ]
    return {REPORT: page.encode()} | {path: data for files in thread_map(call, writers) for path, data in files.items()}
