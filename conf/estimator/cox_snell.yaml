name: cox_snell
