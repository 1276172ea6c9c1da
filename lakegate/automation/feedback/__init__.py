"""The workbook that tells a sender what to correct."""
